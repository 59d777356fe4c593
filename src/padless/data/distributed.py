"""A distributed sampler that gives each rank its batches, under Lightning or in a plain loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler

from padless.data.sampler import Step

BATCHES_AHEAD = 8


class SentenceIds(list[int]):
    """The sentence indices of one batch. A training batch also carries its place in the epoch."""

    training_step: Step | None = None


class DistributedBatchSampler(DistributedSampler):
    """Yields this rank's batches of indices. Use it as `sampler`, with `batch_size=None`.

    Lightning doesn't replace a `DistributedSampler`, and calls its `set_epoch`. A `batch_sampler`
    gets neither. So a loader with this sampler needs no Trainer flag, and works without a Trainer.

    Args:
        make_sampler: Makes a `BucketSampler` or `FixedBatches` from `rank` and `world_size`.
        rank_and_size: The rank and the world size, or None to take them from the process group.
        start: The (epoch, step) at which to start, for resuming.
        count_tokens: Whether to attach a `Step`, with the epoch's token counts, to each batch.
    """

    def __init__(
        self,
        make_sampler: Callable[..., Any],
        rank_and_size: tuple[int, int] | None,
        start: tuple[int, int] = (0, 0),
        count_tokens: bool = False,
    ) -> None:
        self._make_sampler = make_sampler
        self._rank_and_size = rank_and_size
        rank, world_size = rank_and_size or rank_and_world_size()
        self._batches = make_sampler(rank=rank, world_size=world_size)
        super().__init__(self._batches, world_size, rank)
        self.start = start
        self.epoch = start[0]
        self.count_tokens = count_tokens

    @property
    def batches(self) -> Any:
        """The wrapped batch sampler, for the current rank and world size."""
        rank_and_size = self._rank_and_size or rank_and_world_size()
        if rank_and_size != (self.rank, self.num_replicas):
            # The loader was made before the process group was initialized.
            self.rank, self.num_replicas = rank_and_size
            self._batches = self._make_sampler(rank=self.rank, world_size=self.num_replicas)
        return self._batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        """Yield one epoch. The next pass yields the next epoch, unless `set_epoch` is called."""
        return self.next_epoch(all_ranks=False)

    def next_epoch(self, all_ranks: bool) -> Iterator[SentenceIds]:
        """Yield this rank's batch for each step of an epoch, or else every rank's in turn."""
        epoch = self.epoch
        self.epoch += 1
        self.batches.set_epoch(0 if isinstance(self, UnshuffledSampler) else epoch)
        steps = self.batches.steps()
        tokens = np.array(self.batches.tokens_per_step(), np.int32) if self.count_tokens else None
        first_step = self.start[1] if epoch == self.start[0] else 0
        for step in range(first_step, len(steps)):
            training_step = None if tokens is None else Step(step, self.num_replicas, tokens)
            for batch in steps[step] if all_ranks else [steps[step][self.rank]]:
                ids = SentenceIds(batch.tolist())
                ids.training_step = training_step
                yield ids


class UnshuffledSampler(DistributedBatchSampler, SequentialSampler):
    """Yields the batches of epoch 0 on every pass.

    It extends `SequentialSampler` because Lightning's `overfit_batches` replaces any other sampler.
    """


@dataclass
class BatchSamplerAdapter:
    """Presents a `DistributedBatchSampler` as a `batch_sampler`, to libraries that rebuild loaders.

    accelerate keeps only a loader's `batch_sampler`, and divides its batches among the ranks, so it
    needs `all_ranks=True`. Lightning's `predict` and `overfit_batches` make a new adapter from the
    first three fields, and use every batch, so they need the default: only this rank's batches.
    """

    sampler: Any
    batch_size: None = None
    drop_last: bool = False
    all_ranks: bool = False

    def __len__(self) -> int:
        return len(self.sampler) * (self.sampler.num_replicas if self.all_ranks else 1)

    def __iter__(self) -> Iterator[Any]:
        return self.sampler.next_epoch(all_ranks=True) if self.all_ranks else iter(self.sampler)


class ReadAheadLoader(DataLoader):
    """A DataLoader that, without workers, makes a few batches at a time.

    A training step pushes the collate code out of the CPU's caches. So the first batch after a step
    takes longer to make than the next ones.
    """

    def __iter__(self) -> Any:
        batches = super().__iter__()
        return batches if self.num_workers else _read_ahead(batches)


def _read_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    while ready := list(islice(batches, BATCHES_AHEAD)):
        yield from ready


def distributed_sampler(*arguments: Any, shuffle: bool, **options: Any) -> DistributedBatchSampler:
    """Return a `DistributedBatchSampler`, or an `UnshuffledSampler` if `shuffle` is False."""
    sampler_class = DistributedBatchSampler if shuffle else UnshuffledSampler
    return sampler_class(*arguments, **options)


def rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, or (0, 1) with no process group."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return 0, 1
