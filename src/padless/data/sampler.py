"""Which sentences share a batch. Samplers read lengths only.

Batches are a pure function of the lengths, the seed, the epoch and the number of ranks. So ranks
agree on their shares without talking, and a resumed run needs nothing but its position.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

STEP_COST = 4  # one more time step costs an LSTM about as much as this many more tokens


class BucketSampler:
    """Batches of sentences of similar length. Give it to a DataLoader as `batch_sampler`.

    `max_tokens` bounds a batch's rectangle (sentences x longest), and a longer sentence gets a
    batch of its own. Every sentence is used once an epoch, and every epoch and rank has the same
    number of batches. Only if there are too few to go round is the shortest sentence repeated.
    Each pass over it is the next epoch, mixed anew, unless `set_epoch` says which.
    """

    def __init__(
        self,
        lengths: ArrayLike,
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.lengths = _whole_lengths(lengths)
        _check_counts(max_tokens=max_tokens, max_sentences=max_sentences, world_size=world_size)
        if not 0 <= rank < world_size:
            raise ValueError(f"rank must be from 0 to {world_size - 1}, not {rank}")
        if max_tokens is None and max_sentences is None:
            # A small corpus needs small batches, or it gets too few updates to learn from.
            max_tokens = int(np.clip(self.lengths.sum() // 64, 128, 512))
        self.max_tokens, self.max_sentences = max_tokens, max_sentences
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.set_epoch(0)
        in_order = self.lengths[self._order(np.random.default_rng(seed))]
        self._bounds = _share_out(
            batch_boundaries(in_order, max_tokens, max_sentences), in_order, world_size
        )

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch, and the batch to start it from."""
        self.epoch, self.start = epoch, start

    def __len__(self) -> int:
        return (len(self._bounds) - 1) // self.world_size

    def __iter__(self) -> Iterator[list[int]]:
        # Nothing happens before the first batch, since a DataLoader also makes idle iterators.
        steps = self.steps()[self.start :]
        self.set_epoch(self.epoch + 1)
        yield from (step[self.rank].tolist() or [int(self.lengths.argmin())] for step in steps)

    def steps(self) -> list[list[np.ndarray]]:
        """The whole epoch: for each step, the sentences of each rank. Here none is repeated."""
        random = np.random.default_rng([self.seed, self.epoch + 1])
        order = self._order(random)
        # Ranks wait for each other at every step, so a step's batches should cost the same.
        batches = sorted((order[a:b] for a, b in pairwise(self._bounds)), key=self._cost)
        firsts = random.permutation(len(self)) * self.world_size
        return [batches[first : first + self.world_size] for first in firsts]

    def tokens_per_step(self) -> list[int]:
        """The real tokens of all ranks together."""
        return [int(self.lengths[np.concatenate(step)].sum()) for step in self.steps()]

    def padding_share(self) -> float:
        """The share of padding, if each batch were padded to its longest sentence."""
        batches = [self.lengths[batch] for step in self.steps() for batch in step]
        return 1 - self.lengths.sum() / sum(len(batch) * batch.max(initial=0) for batch in batches)

    def in_order(self) -> list[range]:
        """Batches within the same limits, but with the sentences in their own order."""
        bounds = batch_boundaries(self.lengths, self.max_tokens, self.max_sentences)
        return [range(start, end) for start, end in pairwise(bounds)]

    def _order(self, random: np.random.Generator) -> np.ndarray:
        """Shortest first, and shuffled within each length."""
        shuffled = random.permutation(len(self.lengths))
        return shuffled[self.lengths[shuffled].argsort(kind="stable")]

    def _cost(self, batch: np.ndarray) -> int:
        return self.lengths[batch].sum() + STEP_COST * self.lengths[batch].max(initial=0)


class RandomSampler(BucketSampler):
    """Batches of sentences of any length."""

    def _order(self, random: np.random.Generator) -> np.ndarray:
        if self.max_tokens is None:
            return random.permutation(len(self.lengths))
        # Under a token budget a new shuffle could change the number of batches, which Lightning
        # can't follow. So the pattern of lengths is drawn once, and filled anew each epoch.
        pattern = np.random.default_rng(self.seed).permutation(len(self.lengths))
        return super()._order(random)[pattern]


SAMPLERS = {"bucket": BucketSampler, "random": RandomSampler}


class FixedBatches:
    """Given batches, dealt out to the ranks in turn. Empty batches fill up the last step."""

    def __init__(self, batches: Sequence[Sequence[int]], rank: int, world_size: int) -> None:
        self.rank, self.world_size = rank, world_size
        self._batches = [
            np.array(each) for each in [*batches, *[[]] * (-len(batches) % world_size)]
        ]

    def set_epoch(self, epoch: int) -> None:
        """Every epoch has the same batches."""

    def __len__(self) -> int:
        return len(self._batches) // self.world_size

    def steps(self) -> list[list[np.ndarray]]:
        firsts = range(0, len(self._batches), self.world_size)
        return [self._batches[first : first + self.world_size] for first in firsts]


class Step(NamedTuple):
    """Where a training batch stands in its epoch."""

    number: int
    ranks: int
    tokens: np.ndarray  # [steps]: the real tokens of each of the epoch's steps, on all ranks


def seed_or_global(seed: int | None) -> int:
    """The default seed is that of Lightning's `seed_everything`, which all ranks share."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed


def padding_shares(lengths: np.ndarray, sentences: int = 32) -> dict[str, float]:
    """The share of padding that each way of batching would compute on."""
    return {
        "padded to the longest sentence of all": 1 - lengths.mean() / lengths.max(),
        f"random batches of {sentences}, padded": RandomSampler(
            lengths, None, sentences
        ).padding_share(),
        f"bucketed batches of {sentences}, padded": BucketSampler(
            lengths, None, sentences
        ).padding_share(),
    }


def batch_boundaries(
    lengths: np.ndarray, max_tokens: int | None, max_sentences: int | None = None
) -> list[int]:
    """Fill batches in the order given. Batch `i` is `bounds[i]:bounds[i + 1]`."""
    bounds, longest = [0], 0
    for index, length in enumerate(lengths.tolist()):
        size, longest = index - bounds[-1] + 1, max(longest, length)
        too_wide = max_sentences is not None and size > max_sentences
        too_large = max_tokens is not None and size * longest > max_tokens
        if size > 1 and (too_wide or too_large):
            bounds.append(index)
            longest = length
    return [*bounds, len(lengths)]


def _share_out(bounds: list[int], lengths: np.ndarray, world_size: int) -> list[int]:
    """Halve the largest batches until every rank has as many, so no sentence is used twice."""
    tokens_before = np.append(0, lengths.cumsum())
    while (len(bounds) - 1) % world_size:
        largest = np.argmax(np.diff(tokens_before[bounds]) * (np.diff(bounds) > 1))
        bounds.insert(largest + 1, (bounds[largest] + bounds[largest + 1]) // 2)
    return bounds


def _whole_lengths(lengths: ArrayLike) -> np.ndarray:
    given = np.asarray(lengths)
    if given.ndim != 1 or (given.size and (given.dtype.kind not in "iu" or given.min() < 0)):
        raise ValueError("lengths must be a list or array with each sentence's number of tokens")
    return given.astype(np.int64, copy=False)


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a whole number above 0, not {count!r}")
