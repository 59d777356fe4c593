"""The wrappers through which `bucketed_loader` fetches a whole batch from the user's dataset."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import Dataset

from padless.data.pack_collate import FIELD_HINT, FieldName, as_tensor, collate_fields, fields_of
from padless.system.plural import counted

SAMPLED_ITEMS = 64  # how many items are read to learn whether a per-sentence field's size varies


class BatchDataset(Dataset):
    """Wraps the user's dataset, so that a list of indices returns the list of those items."""

    def __init__(self, dataset: Any, lengths: np.ndarray) -> None:
        self._dataset = dataset
        self._lengths = lengths
        if hasattr(dataset, "__len__") and len(dataset) != len(lengths):
            raise ValueError(
                f"the dataset has {counted(len(dataset), 'sentence')}, but lengths has "
                f"{counted(len(lengths), 'value')}. Give one length for each sentence."
            )
        if not len(lengths):
            raise ValueError("the dataset is empty: bucketed_loader needs at least one sentence")

    def __getattr__(self, name: str) -> Any:
        """Read public attributes, such as `loader.dataset.vocabulary`, from the user's dataset."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set public attributes on the user's dataset, as a `worker_init_fn` expects."""
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._dataset, name, value)

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: Any) -> Any:
        indices = [index] if isinstance(index, Integral) else list(index)
        # A rank's batch is empty if there are too few sentences for all ranks. That rank then
        # repeats the shortest sentence.
        return self._get_batch(indices or [int(self._lengths.argmin())])

    __getitems__ = __getitem__  # A DataLoader that has a `batch_sampler` calls this one.

    def _get_batch(self, indices: Sequence[Any]) -> Any:
        """Fetch the items. Like a DataLoader, use the dataset's `__getitems__` if it has one."""
        if get_items := getattr(self._dataset, "__getitems__", None):
            return get_items(indices)
        return [self._dataset[index] for index in indices]


class PackedBatchDataset(BatchDataset):
    """A `BatchDataset` that also applies `pack_collate`, and checks the items against `lengths`."""

    def __init__(
        self,
        dataset: Any,
        lengths: np.ndarray,
        per_sentence: set[FieldName],
        own_length: set[FieldName],
    ) -> None:
        super().__init__(dataset, lengths)
        self._declared_per_sentence = per_sentence
        self._own_length = own_length
        if not lengths.all():
            raise ValueError(
                f"sentence {lengths.argmin()} has no tokens, and can't be packed. "
                "Remove empty sentences from the dataset."
            )

    def _get_batch(self, indices: Sequence[Any]) -> Any:
        items = super()._get_batch(indices)
        batch = collate_fields(items, self._per_sentence, self._own_length, self._varying)
        packed_names = [
            name for name, field in fields_of(batch).items() if isinstance(field, PackedSequence)
        ]
        if not packed_names:
            raise ValueError(
                "the items have no numeric field with a row for each token, so there is nothing "
                "to pack. Convert the tokens to ids, or pass your own collate_fn=."
            )
        # If every packed field has its own length, `lengths` may be any measure of an item's size.
        per_token_names = [name for name in packed_names if name not in self._own_length]
        if per_token_names:
            self._check_lengths(indices, items, per_token_names[0])
        return batch

    def _check_lengths(self, indices: Sequence[Any], items: list[Any], name: FieldName) -> None:
        for index, item in zip(indices, items, strict=True):
            num_rows = len(fields_of(item)[name])
            if num_rows != self._lengths[index]:
                raise ValueError(
                    f"dataset[{index}] has {counted(num_rows, 'row')} in field "
                    f"{name!r}, but lengths[{index}] is {self._lengths[index]}. `lengths` must "
                    "match each packed field that isn't named in own_length=."
                )

    @cached_property
    def _per_sentence(self) -> set[FieldName]:
        """The fields to stack instead of pack: the declared ones, plus any of a fixed size.

        A field has a fixed size if it has as many rows in the dataset's shortest sentence as in
        the longest. One batch can't show that, because its sentences may all have the same length.
        """
        shortest, longest = int(self._lengths.argmin()), int(self._lengths.argmax())
        min_length, max_length = self._lengths[shortest], self._lengths[longest]
        short_rows = _row_counts(self._dataset[shortest])
        long_rows = _row_counts(self._dataset[longest])
        fixed_size = {name for name, count in short_rows.items() if count == long_rows.get(name)}
        fixed_size = fixed_size - self._declared_per_sentence - self._own_length
        # If all sentences have one length, a field with that many rows counts as per-token.
        fixed_size = {
            name for name in fixed_size if not min_length == max_length == short_rows[name]
        }
        padded = [name for name in fixed_size if short_rows[name] >= max_length]
        if padded:
            raise ValueError(
                f"field {padded[0]!r} has {counted(short_rows[padded[0]], 'row')} even in a "
                f"sentence of {counted(min_length, 'token')}. If the extra rows are padding, "
                f"remove them. {FIELD_HINT}"
            )
        return fixed_size | self._declared_per_sentence

    @cached_property
    def _varying(self) -> set[FieldName]:
        """The per-sentence fields whose shape differs between items, so that they can't be stacked.

        They stay lists even in a batch whose shapes happen to agree, so their form never changes.
        """
        if not self._per_sentence:
            return set()
        last = len(self._lengths) - 1
        indices = np.unique(np.linspace(0, last, SAMPLED_ITEMS).astype(int)).tolist()
        records = [fields_of(item) for item in super()._get_batch(indices)]
        return {
            name
            for name in self._per_sentence
            if len({getattr(as_tensor(record.get(name)), "shape", None) for record in records}) > 1
        }


def _row_counts(item: Any) -> dict[FieldName, int]:
    """Return the length of each numeric field of `item` that is not a scalar."""
    counts = {}
    for name, value in fields_of(item).items():
        tensor = as_tensor(value)
        if tensor is not None and tensor.dim() > 0:
            counts[name] = len(tensor)
    return counts
