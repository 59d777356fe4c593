"""`pack_collate`, a collate function for any dataset that packs sequences instead of padding."""

import copy
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import reduce
from numbers import Number
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_sequence

from padless.nn.packing import Packing
from padless.system.plural import counted

FieldName = int | str  # A field's position in a plain tuple, or else its key or attribute name.
FieldNames = FieldName | Collection[FieldName]
FIELD_HINT = (
    "If a field is a sequence with a length of its own, such as a translation, name it in "
    "own_length=. If it describes the whole sentence and has a fixed size, name it "
    "in per_sentence=."
)
OWN_LENGTH_HINT = (
    "A field in own_length= needs one or more numbers in every item. Add an end token to an empty "
    "sequence, or leave its item out."
)
# PyTorch can store these dtypes, but can neither pack them nor use them as ids.
WIDE_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
NUMPY_WIDE_UNSIGNED = {np.uint16, np.uint32, np.uint64}


def pack_collate(
    items: Sequence[Any], per_sentence: FieldNames = (), own_length: FieldNames = ()
) -> Any:
    """Collate unpadded items into a batch of `PackedSequence`s. Use it as a `collate_fn`.

    Each field of the items is collated by itself:

    - A field with a row for each token becomes a `PackedSequence`. All such fields have the same
      token order. Rows of uneven width, such as each word's characters, are padded with zeros.
    - A field named in `own_length` becomes a `PackedSequence` too, with a token order of its own.
    - Scalars are stacked into a `[sentences]` tensor.
    - Text, and anything else that is not numeric, stays a list.

    A field keeps its dtype, except that `uint16`, `uint32` and `uint64` ids become `int64`. Mixed
    dtypes follow `torch.promote_types`, so integers among floats become floats.

    Args:
        items: One item for each sentence: tuples, dicts, dataclasses or single tensors.
        per_sentence: The keys, or tuple positions, of fixed-size fields that describe a whole
            sentence. These fields are stacked instead of packed. If their shapes differ, they stay
            a list, with a warning.
        own_length: The keys, or tuple positions, of sequences whose length isn't the sentence's:
            a translation's target, a second sentence, a CTC transcript. None may be empty.

    Returns:
        A batch with the structure of one item: a tuple for tuples, a dict for dicts, and so on.

    Raises:
        ValueError: If a sentence is empty, its per-token fields differ in length, or a field has
            tensors nested inside it.

    Example:
        >>> import padless
        >>> word_ids, labels = padless.pack_collate([([5, 6], 0), ([7, 8, 9], 1)])
        >>> word_ids.data  # time step by time step, with the longest sentence first
        tensor([7, 5, 8, 6, 9])
        >>> labels
        tensor([0, 1])
        >>> source, target = padless.pack_collate([([5, 6], [1, 2, 3]), ([7], [4])], own_length=[1])
        >>> target.batch_sizes
        tensor([2, 1, 1])
    """
    return collate_fields(items, as_set(per_sentence), as_set(own_length), as_lists=set())


def collate_fields(
    items: Sequence[Any],
    per_sentence: set[FieldName],
    own_length: set[FieldName],
    as_lists: set[FieldName],
) -> Any:
    """Do the work of `pack_collate`. The fields in `as_lists` stay lists, whatever their shapes."""
    if not items:
        raise ValueError("a batch needs at least one sentence")
    records = list(map(fields_of, items))
    if any(record.keys() != records[0].keys() for record in records):
        raise ValueError("the items of a batch must all have the same fields")
    _check_field_names(list(records[0]), per_sentence, own_length)

    batch: dict[FieldName, Any] = {
        name: [record[name] for record in records] for name in records[0]
    }
    per_token: dict[FieldName, Any] = {}
    for name, values in batch.items():
        if name in as_lists:
            continue
        tensors: list[Any] = list(map(as_tensor, values))
        is_sequence = any(tensor is not None and tensor.dim() > 0 for tensor in tensors)
        if name in own_length:
            _check_can_pack(name, tensors, OWN_LENGTH_HINT)
            batch |= _pack_fields({name: tensors})
        elif name in per_sentence:
            batch[name] = _stack_or_keep(name, values, tensors)
        elif is_sequence:
            _check_can_pack(name, tensors, FIELD_HINT)
            per_token[name] = tensors
        elif any(map(_contains_arrays, values)):
            raise ValueError(
                f"field {name!r} has tensors inside it, and nested fields can't be packed. "
                "Make each tensor a field of the item itself."
            )
        else:
            batch[name] = _stack_or_keep(name, values, tensors)
    return _with_structure_of(items[0], batch | _pack_fields(per_token))


def _check_field_names(
    names: list[FieldName], per_sentence: set[FieldName], own_length: set[FieldName]
) -> None:
    for option, named in ("per_sentence", per_sentence), ("own_length", own_length):
        if unknown := named.difference(names):
            raise ValueError(f"{option} names {unknown.pop()!r}, but the fields are {names}")
    if in_both := per_sentence & own_length:
        raise ValueError(f"field {in_both.pop()!r} is in both per_sentence and own_length")


def _check_can_pack(name: FieldName, tensors: list[Any], hint: str) -> None:
    """Raise unless each item has a non-empty sequence. None stands for a non-numeric value."""
    if any(tensor is not None and tensor.shape[:1] == (0,) for tensor in tensors):
        raise ValueError(f"a sentence has no tokens in field {name!r}. {hint}")
    dimensions = {0 if tensor is None else tensor.dim() for tensor in tensors}
    if 0 in dimensions or len(dimensions) > 1:
        raise ValueError(
            f"field {name!r} must be a numeric sequence, with the same number of dimensions in "
            f"every item. {hint}"
        )


def _stack_or_keep(name: FieldName, values: list[Any], tensors: list[Any]) -> Any:
    """Stack a field that isn't packed. Keep its `values` if they aren't numbers of one shape."""
    if any(tensor is None for tensor in tensors):
        return values
    if len({tensor.shape for tensor in tensors}) == 1:
        return _stack(tensors)
    warnings.warn(
        f"field {name!r} is treated as per-sentence, but its size varies. It is a list in this "
        "batch, and will be a tensor in any batch where the sizes happen to agree. Name it in "
        "own_length= to get a PackedSequence in every batch.",
        stacklevel=1,
    )
    return values


def as_set(names: FieldNames) -> set[FieldName]:
    """Turn one field name, or a collection of names, into a set."""
    return {names} if isinstance(names, int | str) else set(names)


def fields_of(item: Any) -> dict[FieldName, Any]:
    """Return an item's fields as a dict. A plain tuple's fields are keyed by their positions."""
    if isinstance(item, Mapping):
        return dict(item)
    if is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in fields(item)}
    if _is_single_field(item):
        return {0: item}
    names = getattr(item, "_fields", range(len(item)))  # Only a namedtuple has `_fields`.
    return dict(zip(names, item, strict=True))


def as_tensor(value: Any) -> Tensor | None:
    """Convert a number, an array or a nested list to a tensor. Return None for anything else."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":  # numeric dtypes
        # Copy it, because a tensor can't share a reversed, read-only or byte-swapped array.
        return torch.from_numpy(np.array(value, value.dtype.newbyteorder("=")))
    if isinstance(value, Number):
        return torch.tensor(value)
    if _is_sequence_of(Number, value):
        # `torch.tensor` can't mix NumPy's wide unsigned integers with others: `[BOS, *uint16_ids]`.
        return torch.tensor([int(x) if type(x) in NUMPY_WIDE_UNSIGNED else x for x in value])
    if not isinstance(value, list):
        return None
    rows: list[Any] = list(map(as_tensor, value))  # such as a list of character ids for each word
    if any(row is None for row in rows):
        return None
    if all(row.dim() == 0 for row in rows):
        return _stack(rows)
    if any(row.dim() != 1 for row in rows):
        return _stack(rows) if len({row.shape for row in rows}) == 1 else None
    return pad_sequence(_in_common_dtype(rows), batch_first=True)


def _stack(tensors: list[Tensor]) -> Tensor:
    is_mixed = len({tensor.dtype for tensor in tensors}) > 1
    return torch.stack(_in_common_dtype(tensors) if is_mixed else tensors)


def _in_common_dtype(tensors: list[Tensor]) -> list[Tensor]:
    """Convert the tensors to one dtype that can be packed, by PyTorch's promotion rules."""
    if any(t.dtype == torch.uint64 and (t.long() < 0).any() for t in tensors):
        raise ValueError("a uint64 value is too large for int64, and so can't be packed")
    # Empty tensors don't count, because an empty list of ids becomes float32.
    dtypes = {tensor.dtype for tensor in tensors if tensor.numel()} or {tensors[0].dtype}
    dtype = reduce(torch.promote_types, (torch.long if d in WIDE_UNSIGNED else d for d in dtypes))
    return [tensor if tensor.dtype == dtype else tensor.to(dtype) for tensor in tensors]


def _is_sequence_of(element_type: type, value: Any) -> bool:
    return isinstance(value, tuple | list) and all(
        isinstance(element, element_type) for element in value
    )


def _is_single_field(item: Any) -> bool:
    """Return True if `item` is one value, such as a tensor or `[4, 8, 2]`, and has no fields."""
    if isinstance(item, PackedSequence):  # It is a namedtuple, but counts as one value.
        return True
    is_flat_sequence = type(item) in (tuple, list) and (
        _is_sequence_of(Number, item) or _is_sequence_of(str, item)
    )
    return is_flat_sequence or not isinstance(item, tuple | list)


def _contains_arrays(value: Any) -> bool:
    """Return True if `value` is a dict, tuple, list or dataclass with a tensor or array in it."""
    is_container = isinstance(value, Mapping | tuple | list) or is_dataclass(value)
    elements = fields_of(value).values() if is_container else ()
    return any(isinstance(element, Tensor | np.ndarray) for element in elements)


def _pack_fields(per_token: dict[FieldName, list[Tensor]]) -> dict[FieldName, PackedSequence]:
    """Pack each field's tensors in the same order, after checking that their lengths agree."""
    if not per_token:
        return {}
    first_name = next(iter(per_token))
    lengths = list(map(len, per_token[first_name]))
    for name, values in per_token.items():
        for length, value in zip(lengths, values, strict=True):
            if len(value) != length:
                raise ValueError(
                    f"a sentence has {counted(length, 'row')} in field {first_name!r}, but "
                    f"{len(value):,} in field {name!r}. {FIELD_HINT}"
                )
    packing = Packing.from_lengths(torch.tensor(lengths))
    return {name: packing.pack(_concatenate(values)) for name, values in per_token.items()}


def _concatenate(values: list[Tensor]) -> Tensor:
    """Concatenate along dimension 0, after zero-padding the other dimensions to the same size."""
    values = _in_common_dtype(values)
    row_shapes = {value.shape[1:] for value in values}
    if len(row_shapes) > 1:
        widest = np.max(list(row_shapes), axis=0)
        # F.pad takes a (before, after) pair for each dimension, starting from the last dimension.
        missing = [(widest - value.shape[1:])[::-1] for value in values]
        values = [
            F.pad(value, [side for count in counts.tolist() for side in (0, count)])
            for value, counts in zip(values, missing, strict=True)
        ]
    return torch.cat(values)


def _with_structure_of(item: Any, batch: dict[Any, Any]) -> Any:
    """Put the batch's fields in the same kind of container as `item`. This undoes `fields_of`."""
    if isinstance(item, Mapping):
        return batch
    if is_dataclass(item):
        # Skip `__init__`, whose checks are for one sentence, and allow for a frozen dataclass.
        container = copy.copy(item)
        for name, value in batch.items():
            object.__setattr__(container, name, value)
        return container
    if _is_single_field(item):
        return batch[0]
    return type(item)(**batch) if hasattr(item, "_fields") else tuple(batch.values())
