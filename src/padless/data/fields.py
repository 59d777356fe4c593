"""A collate for anybody's dataset: it packs each field of the items, or stacks it."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from padless.nn.packing import Packing


def pack_collate(items: Sequence[Any], per_sentence: Collection[int | str] = ()) -> Any:
    """A DataLoader's `collate_fn`, for items that are tuples, dicts or single tensors.

    A field with a row for each token becomes a `PackedSequence`, and all are packed alike. Rows of
    uneven width, such as a word's characters, are filled with zeros. Single numbers are stacked,
    and so are the fields whose places or keys are in `per_sentence`. Text stays a list.
    """
    if not items:
        raise ValueError("a batch needs at least one sentence")
    rows = list(map(fields_of, items))
    if any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError("the items of a batch must all have the same fields")
    if unknown := set(per_sentence) - rows[0].keys():
        raise ValueError(f"per_sentence names {unknown.pop()!r}, but the fields are {[*rows[0]]}")

    batch: dict[Any, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    per_token = {}
    for name, values in batch.items():
        if not any(isinstance(value, Tensor) for value in values):
            continue
        if len({value.dim() if isinstance(value, Tensor) else None for value in values}) > 1:
            raise ValueError(f"field {name!r} must have as many dimensions in every item")
        if values[0].dim() and name not in per_sentence:
            per_token[name] = values
        else:
            batch[name] = _stack(name, values)
    return _shaped_like(items[0], batch | _pack(per_token))


def fields_of(item: Any) -> dict[Any, Any]:
    """An item's fields by place or key, with numbers turned into tensors."""
    if isinstance(item, Mapping):
        named = item.items()
    elif _is_one_field(item):
        named = {0: item}.items()
    else:
        named = dict(zip(getattr(item, "_fields", range(len(item))), item, strict=True)).items()
    return {name: _as_tensor(name, value) for name, value in named}


def _is_one_field(item: Any) -> bool:
    is_numbers = isinstance(item, list) and all(isinstance(each, Number) for each in item)
    return is_numbers or not isinstance(item, tuple | list)


def _as_tensor(name: Any, value: Any) -> Any:
    """Whatever isn't numbers is left as it is."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        # A copy, since a tensor can't share an array that is reversed or read-only.
        return torch.from_numpy(np.array(value))
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(value, list | tuple) and isinstance(first, Tensor | np.ndarray):
        raise ValueError(f"field {name!r} is a list of tensors. Make it one, as pad_sequence does.")
    if not isinstance(first, Number):
        return value
    try:
        return torch.tensor(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"field {name!r} isn't a rectangle of numbers: {error}") from None


def _stack(name: Any, values: list[Tensor]) -> Tensor:
    if len(shapes := {value.shape for value in values}) > 1:
        raise ValueError(f"field {name!r} can't be stacked: it has shapes {[*map(list, shapes)]}")
    return torch.stack(values)


def _pack(fields: dict[Any, list[Tensor]]) -> dict[Any, PackedSequence]:
    if not fields:
        return {}
    first = next(iter(fields))
    lengths = list(map(len, fields[first]))
    if not all(lengths):
        raise ValueError(f"a sentence has no tokens in field {first!r}, and can't be packed")
    for name, values in fields.items():
        for length, value in zip(lengths, values, strict=True):
            if len(value) != length:
                raise ValueError(
                    f"a sentence has {length} rows in field {first!r}, but {len(value)} in field "
                    f"{name!r}. If one describes the whole sentence, name it in per_sentence=."
                )
    packing = Packing.from_lengths(torch.tensor(lengths))
    layout = packing.pack(packing.order[0])  # all fields share its order of sentences
    return {
        name: layout._replace(data=_end_to_end(values)[packing.order[0]])
        for name, values in fields.items()
    }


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
    if _is_one_field(item):
        return batch[0]
    return type(item)(**batch) if hasattr(item, "_fields") else tuple(batch.values())
