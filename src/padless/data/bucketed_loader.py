"""A DataLoader of packed, bucketed batches, for anybody's dataset."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader, Dataset

from padless.data.distributed import distributed_sampler
from padless.data.pack_collate import (
    PER_SENTENCE_HINT,
    FieldName,
    FieldNames,
    as_set,
    as_tensor,
    fields_of,
    pack_collate,
)
from padless.data.sampler import BucketSampler, seed_or_global


def bucketed_loader(
    dataset: Any,
    lengths: ArrayLike,
    *,
    max_tokens: int | None = None,
    max_sentences: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    per_sentence: FieldNames = (),
    collate_fn: Callable[[list[Any]], Any] | None = None,
    **options: Any,
) -> DataLoader:
    """Batches of sentences of similar length, made by `pack_collate`. `options` are a DataLoader's.

    `lengths[i]` is the number of tokens in `dataset[i]`. Each pass is mixed anew, unless `shuffle`
    is off. Under DDP each rank gets its own share, unless `world_size=1`.
    """
    if taken := options.keys() & {"batch_size", "sampler", "batch_sampler", "drop_last"}:
        raise ValueError(f"{taken.pop()}= doesn't apply: give max_sentences= or max_tokens=")
    if collate_fn and as_set(per_sentence):
        raise ValueError("per_sentence= is for pack_collate, which your collate_fn replaces")
    if (rank is None) != (world_size is None) and world_size != 1:
        raise ValueError("give rank and world_size together, or neither")
    place = None if world_size is None else (rank or 0, world_size)
    make_sampler = partial(BucketSampler, lengths, max_tokens, max_sentences, seed_or_global(seed))
    sampler = distributed_sampler(make_sampler, place, shuffle=shuffle)
    if collate_fn:
        items = BatchDataset(dataset, sampler.batches.lengths)
    else:
        items = PackedBatchDataset(dataset, sampler.batches.lengths, as_set(per_sentence))
    collate_fn = collate_fn or _unchanged
    return BucketedLoader(items, batch_size=None, sampler=sampler, collate_fn=collate_fn, **options)


class BucketedLoader(DataLoader):
    def __iter__(self) -> Any:
        """Workers start with the first batch, since Lightning resumes the epoch after `iter`."""
        yield from super().__iter__()


class BatchDataset(Dataset):
    """The user's dataset, asked for a batch at a time."""

    def __init__(self, dataset: Any, lengths: np.ndarray) -> None:
        self._dataset, self._lengths = dataset, lengths
        if hasattr(dataset, "__len__") and len(dataset) != len(lengths):
            raise ValueError(f"there are {len(dataset)} sentences, but {len(lengths)} lengths")
        if not len(lengths):
            raise ValueError("the dataset is empty")

    def __getattr__(self, name: str) -> Any:
        """So that `loader.dataset.vocabulary` is the user's."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Likewise for what a `worker_init_fn` sets."""
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._dataset, name, value)

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, numbers: Any) -> Any:
        ids = [numbers] if isinstance(numbers, Integral) else list(numbers)
        # If there are too few sentences for all ranks, the shortest is repeated.
        return self._batch(ids or [int(self._lengths.argmin())])

    def _batch(self, numbers: Sequence[Any]) -> Any:
        if fetch_all := getattr(self._dataset, "__getitems__", None):  # as a DataLoader does
            return fetch_all(numbers)
        return [self._dataset[number] for number in numbers]


class PackedBatchDataset(BatchDataset):
    """Also checks the items against their lengths, and collates them."""

    def __init__(self, dataset: Any, lengths: np.ndarray, per_sentence: set[FieldName]) -> None:
        super().__init__(dataset, lengths)
        self._named = per_sentence
        if not lengths.all():
            raise ValueError(f"sentence {lengths.argmin()} has no tokens, and can't be packed")

    def _batch(self, numbers: Sequence[Any]) -> Any:
        items, per_sentence = super()._batch(numbers), self._per_sentence
        batch = pack_collate(items, per_sentence)
        packed = [
            name for name, field in fields_of(batch).items() if isinstance(field, PackedSequence)
        ]
        if not packed:
            raise ValueError(
                "the items have no numbers for each token. Encode them, or give collate_fn=."
            )
        for number, item in zip(numbers, items, strict=True):
            if (count := len(fields_of(item)[packed[0]])) != self._lengths[number]:
                raise ValueError(
                    f"dataset[{number}] has {count} rows in field {packed[0]!r}, but "
                    f"lengths[{number}] is {self._lengths[number]}"
                )
        return batch

    @cached_property
    def _per_sentence(self) -> set[FieldName]:
        """Those named, and vectors that have one size in the shortest and the longest sentence.

        A single batch can't tell, as its sentences may all happen to have that size too.
        """
        extremes = int(self._lengths.argmin()), int(self._lengths.argmax())
        least, most = self._lengths[list(extremes)]
        short, long = (_row_counts(self._dataset[number]) for number in extremes)
        fixed = {name for name, count in short.items() if count == long.get(name)} - self._named
        fixed = {name for name in fixed if not least == most == short[name]}
        if padded := [name for name in fixed if short[name] >= most]:
            raise ValueError(
                f"field {padded[0]!r} has {short[padded[0]]} rows even in a sentence of {least} "
                f"tokens. If that is padding, cut it off. {PER_SENTENCE_HINT}"
            )
        return fixed | self._named


def _row_counts(item: Any) -> dict[FieldName, int]:
    tensors = {name: as_tensor(value) for name, value in fields_of(item).items()}
    return {name: len(each) for name, each in tensors.items() if each is not None and each.dim()}


def _unchanged(batch: Any) -> Any:
    return batch
