"""The sampler that gives each rank its batches, under Lightning or in a plain loop."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import DistributedSampler, SequentialSampler

from padless.data.sampler import Step


class SentenceIds(list[int]):
    training_step: Step | None = None


class DistributedBatchSampler(DistributedSampler):
    """Yields this rank's batches, for a DataLoader with `batch_size=None`.

    Lightning leaves a `DistributedSampler` in place, and tells it the epoch. It would do neither
    for a `batch_sampler`. So a loader with this sampler needs no Trainer flag, and no Trainer.
    """

    def __init__(
        self,
        make_batches: Callable[..., Any],  # from `rank` and `world_size` to a `BucketSampler`
        place: tuple[int, int] | None,  # the rank and the world size, if not the process group's
        start: tuple[int, int] = (0, 0),  # the epoch and the step to begin with
        count_tokens: bool = False,  # give each batch its `Step`
    ) -> None:
        self._make_batches, self._place = make_batches, place
        rank, world_size = place or rank_and_world_size()
        self._batches = make_batches(rank=rank, world_size=world_size)
        super().__init__(self._batches, world_size, rank)
        self.start, self.epoch, self.count_tokens = start, start[0], count_tokens

    @property
    def batches(self) -> Any:
        place = self._place or rank_and_world_size()
        if place != (self.rank, self.num_replicas):  # The loader was made before the ranks met.
            self.rank, self.num_replicas = place
            self._batches = self._make_batches(rank=self.rank, world_size=self.num_replicas)
        return self._batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        """Each pass is the next epoch, unless `set_epoch` says which."""
        epoch, self.epoch = self.epoch, self.epoch + 1
        self.batches.set_epoch(0 if isinstance(self, SequentialSampler) else epoch)
        steps = self.batches.steps()
        tokens = np.array(self.batches.tokens_per_step(), np.int32) if self.count_tokens else None
        for number in range(self.start[1] if epoch == self.start[0] else 0, len(steps)):
            ids = SentenceIds(steps[number][self.rank].tolist())
            ids.training_step = None if tokens is None else Step(number, self.num_replicas, tokens)
            yield ids


class UnshuffledSampler(DistributedBatchSampler, SequentialSampler):
    """Repeats the first epoch. Lightning's `overfit_batches` replaces any other kind of sampler."""


def distributed_sampler(*arguments: Any, shuffle: bool, **options: Any) -> DistributedBatchSampler:
    return (DistributedBatchSampler if shuffle else UnshuffledSampler)(*arguments, **options)


def rank_and_world_size() -> tuple[int, int]:
    in_group = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if in_group else (0, 1)
