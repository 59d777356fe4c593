"""A dataset whose items are whole batches, and the sampler that gives each rank its share.

Lightning takes a `DistributedSampler` as it is, and tells it the epoch. It would do neither for a
batch sampler. So these loaders need no Trainer flag, and no Trainer at all.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import Dataset, DistributedSampler, SequentialSampler

from padless.batch import Batch, Step
from padless.data.collate import Collate
from padless.data.sampler import BucketSampler

Place = Callable[[], tuple[int, int]]  # gives this process's rank, and the number of ranks


def place_in_group() -> tuple[int, int]:
    in_group = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if in_group else (0, 1)


def seed_or_global(seed: int | None) -> int:
    """Without one, that of Lightning's `seed_everything`, which all ranks share."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed


def fixed_place(rank: int, ranks: int) -> tuple[int, int]:
    return rank, ranks


class Batches(Dataset):
    """Batches that never change, as for validation. A rank takes every `ranks`-th.

    All ranks together take what one device would, so even pad scores alike on any number.
    """

    def __init__(self, collate: Collate, batches: Sequence[Sequence[int]], place: Place) -> None:
        self.collate, self.batches, self.place = collate, batches, place

    def __len__(self) -> int:
        # Empty batches fill the last step, since a rank with fewer could hang the rest.
        return len(self.batches) + -len(self.batches) % self.place()[1]

    def __getitem__(self, number: int) -> Batch:
        return self.collate(self.batches[number] if number < len(self.batches) else [])


class TrainingBatches(Dataset):
    """The batches of all ranks, step after step. Numbers past the length are of later epochs."""

    _epoch: int  # the one whose steps are worked out

    def __init__(
        self, collate: Collate, make_sampler: Callable[..., BucketSampler], place: Place
    ) -> None:
        self.collate, self.make_sampler, self.place = collate, make_sampler, place
        self._cut()

    def __len__(self) -> int:
        # A loader may be made before the ranks have met, but is measured only afterwards.
        if self.place()[1] != self.sampler.world_size:
            self._cut()
        return len(self.sampler) * self.sampler.world_size

    def __getitem__(self, number: int) -> Batch:
        steps_before, rank = divmod(number, self.sampler.world_size)
        epoch, index = divmod(steps_before, len(self.sampler))
        if epoch != self._epoch:
            self.sampler.set_epoch(epoch)
            self._epoch, self._steps = epoch, self.sampler.steps()
            self._tokens = np.array(self.sampler.tokens_per_step(), np.int32)
        batch = self.collate(self._steps[index][rank].tolist())
        batch.step = Step(index, self.sampler.world_size, self._tokens)
        return batch

    def _cut(self) -> None:
        rank, ranks = self.place()
        self.sampler = self.make_sampler(rank=rank, world_size=ranks)
        self._epoch = -1


class Share(DistributedSampler):
    """The numbers of this rank's batches."""

    dataset: Any

    def __init__(self, dataset: Batches | TrainingBatches) -> None:
        super().__init__(dataset, num_replicas=1, rank=0, shuffle=False)

    def __len__(self) -> int:
        return len(self.dataset) // self.dataset.place()[1]

    def __iter__(self) -> Iterator[int]:
        rank, ranks = self.dataset.place()
        return iter(range(rank, len(self.dataset), ranks))


class FixedShare(Share, SequentialSampler):
    """`overfit_batches` replaces any sampler that isn't sequential."""


class TrainingShare(Share):
    """Goes on to the next epoch by itself, unless `set_epoch` says which."""

    def __init__(self, dataset: TrainingBatches, start: tuple[int, int]) -> None:
        """`start` is the epoch and the step to begin with. Workers fetch before any hook runs."""
        super().__init__(dataset)
        self.start, self.epoch = start, start[0]

    def __iter__(self) -> Iterator[int]:
        epoch, self.epoch = self.epoch, self.epoch + 1
        skipped = self.start[1] if epoch == self.start[0] else 0
        first = self._mix(epoch) * len(self.dataset)
        yield from [first + number for number in super().__iter__()][skipped:]

    def _mix(self, epoch: int) -> int:
        return epoch


class UnmixedShare(TrainingShare, SequentialSampler):
    """The same batches in every epoch, for `overfit_batches`."""

    def _mix(self, epoch: int) -> int:
        return 0
