"""A DataLoader of packed, bucketed batches, for anybody's dataset.

Its sampler yields whole batches, and is a `DistributedSampler`, for the reasons in `loader.py`.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler, SequentialSampler

from padless.data.fields import fields_of, pack_collate
from padless.data.loader import Place, fixed_place, place_in_group
from padless.data.sampler import BucketSampler


def bucketed_loader(
    dataset: Any,
    lengths: ArrayLike,
    max_tokens: int | None = None,
    max_sentences: int | None = None,
    *,
    shuffle: bool = True,
    seed: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    per_sentence: Collection[int | str] = (),
    collate_fn: Callable[[list[Any]], Any] | None = None,
    **options: Any,
) -> DataLoader:
    """Batches of sentences of similar length, made by `pack_collate`. `options` are a DataLoader's.

    `lengths[i]` is the number of tokens in `dataset[i]`. Each pass is mixed anew, unless `shuffle`
    is off. Under DDP each rank gets its own share, unless `world_size=1`.
    """
    if taken := options.keys() & {"batch_size", "sampler", "batch_sampler", "drop_last"}:
        raise ValueError(f"{taken.pop()}= doesn't apply: max_tokens and max_sentences cut batches")
    if collate_fn and per_sentence:
        raise ValueError("per_sentence= is for pack_collate, which your collate_fn replaces")
    if (rank is None) != (world_size is None) and world_size != 1:
        raise ValueError("give rank and world_size together, or neither")
    seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed  # seed_everything's
    place = place_in_group if world_size is None else partial(fixed_place, rank or 0, world_size)
    make_sampler = partial(BucketSampler, lengths, max_tokens, max_sentences, seed)
    share = (MixedShare if shuffle else FixedShare)(make_sampler, place)
    items = (Items if collate_fn else PackedItems)(dataset, share.batches.lengths, per_sentence)
    collate_fn = collate_fn or _unchanged
    return DataLoader(items, batch_size=None, sampler=share, collate_fn=collate_fn, **options)


class MixedShare(DistributedSampler):
    """This rank's batches, each a list of sentence numbers."""

    def __init__(self, make_sampler: Callable[..., BucketSampler], place: Place) -> None:
        self._make_sampler, self._place = make_sampler, place
        self._batches = make_sampler(*place())
        super().__init__(range(len(self._batches.lengths)), num_replicas=1, rank=0)  # type: ignore[arg-type]

    @property
    def batches(self) -> BucketSampler:
        # A loader may be made before the ranks have met.
        if self._place() != (self._batches.rank, self._batches.world_size):
            self._batches = self._make_sampler(*self._place())
        return self._batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        self.batches.set_epoch(self._next_epoch())
        # With too few sentences to go round, one is repeated, or the other ranks would hang.
        yield from (batch or [int(self.batches.lengths.argmin())] for batch in self.batches)

    def _next_epoch(self) -> int:
        self.epoch += 1
        return self.epoch - 1


class FixedShare(MixedShare, SequentialSampler):
    """The same in every pass. `overfit_batches` replaces any sampler that isn't sequential."""

    def _next_epoch(self) -> int:
        return 0


class Items(Dataset):
    """The user's dataset, asked for a batch at a time."""

    def __init__(self, dataset: Any, lengths: np.ndarray, per_sentence: Collection[Any]) -> None:
        self.dataset, self.lengths, self.per_sentence = dataset, lengths, per_sentence
        if hasattr(dataset, "__len__") and len(dataset) != len(lengths):
            raise ValueError(f"there are {len(dataset)} sentences, but {len(lengths)} lengths")
        if not len(lengths):
            raise ValueError("the dataset is empty")

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, numbers: Any) -> Any:
        return self._batch([numbers] if isinstance(numbers, Integral) else numbers)

    def _batch(self, numbers: Sequence[Any]) -> Any:
        if fetch_all := getattr(self.dataset, "__getitems__", None):  # as a DataLoader does
            return fetch_all(numbers)
        return [self.dataset[number] for number in numbers]


class PackedItems(Items):
    """Also checks the items against their lengths, and collates them."""

    def __init__(self, dataset: Any, lengths: np.ndarray, per_sentence: Collection[Any]) -> None:
        super().__init__(dataset, lengths, per_sentence)
        if not lengths.all():
            raise ValueError(f"sentence {lengths.argmin()} has no tokens, and can't be packed")

    def _batch(self, numbers: Sequence[Any]) -> Any:
        items = super()._batch(numbers)
        for number, item in zip(numbers, items, strict=True):
            for name, count in _row_counts(item).items():
                if count != self.lengths[number] and name not in self._stacked:
                    raise ValueError(
                        f"dataset[{number}] has {count} rows in field {name!r}, but "
                        f"lengths[{number}] is {self.lengths[number]}"
                    )
        return pack_collate(items, self._stacked)

    @cached_property
    def _stacked(self) -> set[Any]:
        """In one batch a label's vector may be as long as the sentences, so ask two far apart."""
        extremes = int(self.lengths.argmin()), int(self.lengths.argmax())
        short, long = (_row_counts(self.dataset[number]) for number in extremes)
        counts = {name: (count, long.get(name)) for name, count in short.items()}
        per_token = tuple(self.lengths[list(extremes)])
        if per_token not in counts.values():  # the lengths are wrong, as `_batch` will say
            return set(self.per_sentence)
        fixed = {name for name, (a, b) in counts.items() if a == b and (a, b) != per_token}
        return fixed | set(self.per_sentence)


def _row_counts(item: Any) -> dict[Any, int]:
    fields = fields_of(item).items()
    return {name: len(value) for name, value in fields if isinstance(value, Tensor) and value.dim()}


def _unchanged(batch: Any) -> Any:
    return batch
