"""A collate for anybody's dataset: it packs each field of the items, or stacks it."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_sequence

from padless.nn.packing import Packing

FieldName = int | str  # a field's place in a plain tuple, or else its key
FieldNames = FieldName | Collection[FieldName]
PER_SENTENCE_HINT = "If a field describes the whole sentence, name it in per_sentence=."


def pack_collate(items: Sequence[Any], per_sentence: FieldNames = ()) -> Any:
    """A DataLoader's `collate_fn`, for items that are tuples, dicts, dataclasses or one tensor.

    A field with a row for each token becomes a `PackedSequence`, and all are packed alike. Rows of
    uneven width, such as a word's characters, are filled with zeros. Single numbers are stacked,
    and so are the fields named in `per_sentence`, if they can be. Text stays a list.
    """
    if not items:
        raise ValueError("a batch needs at least one sentence")
    rows, per_sentence = list(map(fields_of, items)), as_set(per_sentence)
    if any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError("the items of a batch must all have the same fields")
    if unknown := per_sentence - rows[0].keys():
        raise ValueError(f"per_sentence names {unknown.pop()!r}, but the fields are {[*rows[0]]}")

    batch: dict[FieldName, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    per_token: dict[FieldName, Any] = {}
    for name, values in batch.items():
        tensors: list[Any] = list(map(as_tensor, values))
        shapes: set[Any] = {None if tensor is None else tensor.shape for tensor in tensors}
        if name in per_sentence or shapes <= {None, torch.Size()}:
            batch[name] = (
                torch.stack(tensors) if len(shapes) == 1 and None not in shapes else values
            )
            if name not in per_sentence and any(map(_holds_arrays, values)):
                raise ValueError(f"field {name!r} has tensors inside it: make each a field itself")
        elif (0,) in shapes:
            raise ValueError(f"a sentence has no tokens in field {name!r}. {PER_SENTENCE_HINT}")
        elif None in shapes or len(set(map(len, shapes))) > 1:
            raise ValueError(
                f"field {name!r} must have as many dimensions in every item. {PER_SENTENCE_HINT}"
            )
        else:
            per_token[name] = tensors
    return _shaped_like(items[0], batch | _pack(per_token))


def as_set(names: FieldNames) -> set[FieldName]:
    return {names} if isinstance(names, int | str) else set(names)


def fields_of(item: Any) -> dict[FieldName, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    if is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in fields(item)}
    if _is_one_field(item):
        return {0: item}
    return dict(zip(getattr(item, "_fields", range(len(item))), item, strict=True))


def as_tensor(value: Any) -> Tensor | None:
    """None, if it is anything but numbers."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return torch.from_numpy(np.array(value))  # a tensor can't share a reversed or frozen array
    if isinstance(value, Number) or _is_row_of(Number, value):
        return torch.tensor(value)
    if not isinstance(value, list):
        return None
    rows: list[Any] = list(map(as_tensor, value))  # such as each word's characters
    if any(row is None for row in rows):
        return None
    if all(row.dim() == 0 for row in rows):
        return torch.stack(rows)
    if any(row.dim() != 1 for row in rows):
        return torch.stack(rows) if len({row.shape for row in rows}) == 1 else None
    dtype = max(rows, key=len).dtype  # an empty list would be floats
    return pad_sequence([row.to(dtype) for row in rows], batch_first=True)


def _is_row_of(kind: type, value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(each, kind) for each in value)


def _is_one_field(item: Any) -> bool:
    if isinstance(item, PackedSequence):
        return True
    is_plain_row = type(item) in (tuple, list) and (
        _is_row_of(Number, item) or _is_row_of(str, item)
    )
    return is_plain_row or not isinstance(item, tuple | list)


def _holds_arrays(value: Any) -> bool:
    is_nested = isinstance(value, Mapping | tuple | list) or is_dataclass(value)
    inside = fields_of(value).values() if is_nested else ()
    return any(isinstance(each, Tensor | np.ndarray) for each in inside)


def _pack(per_token: dict[FieldName, list[Tensor]]) -> dict[FieldName, PackedSequence]:
    if not per_token:
        return {}
    first = next(iter(per_token))
    lengths = list(map(len, per_token[first]))
    if not all(lengths):
        raise ValueError(f"a sentence has no tokens in field {first!r}. {PER_SENTENCE_HINT}")
    for name, values in per_token.items():
        for length, value in zip(lengths, values, strict=True):
            if len(value) != length:
                raise ValueError(
                    f"a sentence has {length} rows in field {first!r}, but {len(value)} in field "
                    f"{name!r}. {PER_SENTENCE_HINT}"
                )
    packing = Packing.from_lengths(torch.tensor(lengths))
    return {name: packing.pack(_end_to_end(values)) for name, values in per_token.items()}


def _end_to_end(values: list[Tensor]) -> Tensor:
    if len(shapes := {value.shape[1:] for value in values}) > 1:
        widest = np.max(list(shapes), axis=0)
        missing = [(widest - value.shape[1:])[::-1] for value in values]  # F.pad starts at the end
        values = [
            F.pad(value, [side for count in counts.tolist() for side in (0, count)])
            for value, counts in zip(values, missing, strict=True)
        ]
    return torch.cat(values)


def _shaped_like(item: Any, batch: dict[Any, Any]) -> Any:
    if isinstance(item, Mapping):
        return batch
    if is_dataclass(item):
        shaped = copy.copy(item)  # its own checks are for one sentence, and it may be frozen
        for name, value in batch.items():
            object.__setattr__(shaped, name, value)
        return shaped
    if _is_one_field(item):
        return batch[0]
    return type(item)(**batch) if hasattr(item, "_fields") else tuple(batch.values())
