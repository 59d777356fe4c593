"""Batch samplers, which use the sentences' lengths to decide which sentences share a batch.

The batches are a pure function of the lengths, the seed, the epoch and the number of ranks. So the
ranks agree on their shares without communicating, and a resumed run needs only its epoch and step.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TIME_STEP_COST = 4  # One more time step costs an LSTM about as much as this many more tokens.


class BucketSampler:
    """A batch sampler that groups sentences of similar length. Pass it as `batch_sampler`.

    Each sentence is used once per epoch, and every epoch and rank has the same number of batches.
    If there are too few sentences to give every rank a batch, the shortest sentence is repeated.
    Each pass over the sampler reshuffles for the next epoch, so calling `set_epoch` is optional.

    Args:
        lengths: The number of tokens in each sentence of the dataset.
        max_tokens: The limit on a batch's padded size (sentences x longest sentence). A sentence
            that is longer gets a batch of its own. If neither limit is given, this is 1/64 of all
            tokens, kept between 128 and 512.
        max_sentences: The limit on the number of sentences in a batch.
        seed: The seed for shuffling. It must be the same on all ranks.
        rank: This process's rank, from 0.
        world_size: The number of ranks that share the dataset.

    Example:
        >>> import padless
        >>> sampler = padless.BucketSampler([2, 9, 3, 6], max_sentences=2)
        >>> sampler.set_epoch(1)
        >>> sorted(sampler)  # The short sentences share a batch, and so do the long ones.
        [[0, 2], [3, 1]]
        >>> len(sampler.steps()), sorted(sampler.tokens_per_step())
        (2, [5, 15])
        >>> print(f"{sampler.padding_share():.0%}")
        17%
        >>> sampler.in_order()
        [range(0, 2), range(2, 4)]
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
        self.lengths = _validated_lengths(lengths)
        _check_positive(max_tokens=max_tokens, max_sentences=max_sentences, world_size=world_size)
        if not 0 <= rank < world_size:
            raise ValueError(f"rank must be from 0 to {world_size - 1}, not {rank}")
        if max_tokens is None and max_sentences is None:
            # A small corpus needs small batches, or it gets too few updates to learn from.
            max_tokens = int(np.clip(self.lengths.sum() // 64, 128, 512))
        self.max_tokens = max_tokens
        self.max_sentences = max_sentences
        self.seed = seed
        self.rank = rank
        self.world_size = world_size
        self.set_epoch(0)
        # Each epoch puts the sentences in a new order, and cuts that order at the same boundaries.
        ordered_lengths = self.lengths[self._order(np.random.default_rng(seed))]
        bounds = batch_boundaries(ordered_lengths, max_tokens, max_sentences)
        self._bounds = _split_for_ranks(bounds, ordered_lengths, world_size)

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch that the next pass yields.

        Args:
            epoch: The epoch's number, from 0. Together with `seed`, it determines the shuffle.
            start: The number of batches to skip, to resume in the middle of the epoch.
        """
        self.epoch = epoch
        self.start = start

    def __len__(self) -> int:
        return (len(self._bounds) - 1) // self.world_size

    def __iter__(self) -> Iterator[list[int]]:
        # This must be a generator, so that the epoch advances only when a batch is requested.
        # A DataLoader also creates iterators that it never uses.
        steps = self.steps()[self.start :]
        self.set_epoch(self.epoch + 1)
        for step in steps:
            batch = step[self.rank].tolist()
            if not batch:  # There are too few sentences for all ranks, so repeat the shortest.
                batch = [int(self.lengths.argmin())]
            yield batch

    def steps(self) -> list[list[np.ndarray]]:
        """List the current epoch's batches for all ranks.

        Returns:
            A nested list in which `[step][rank]` is an array of sentence indices. No sentence is
            repeated here, so an array is empty if there are too few sentences for all ranks.
        """
        rng = np.random.default_rng([self.seed, self.epoch + 1])
        order = self._order(rng)
        batches = [order[start:end] for start, end in pairwise(self._bounds)]
        # Ranks wait for each other at every step, so give each step batches of similar cost.
        batches.sort(key=self._cost)
        step_starts = rng.permutation(len(self)) * self.world_size
        return [batches[start : start + self.world_size] for start in step_starts]

    def tokens_per_step(self) -> list[int]:
        """Count the tokens in each step of the current epoch.

        Returns:
            For each step, the number of real tokens on all ranks together.
        """
        return [int(self.lengths[np.concatenate(step)].sum()) for step in self.steps()]

    def padding_share(self) -> float:
        """Measure how much compute padding would waste on the current epoch's batches.

        Returns:
            The fraction of positions that would be padding, if each batch were padded to its
            longest sentence.
        """
        batches = [self.lengths[batch] for step in self.steps() for batch in step]
        return 1 - self.lengths.sum() / sum(len(batch) * batch.max(initial=0) for batch in batches)

    def in_order(self) -> list[range]:
        """Batch the sentences in the dataset's order, within the same size limits.

        Returns:
            A range of sentence indices for each batch. The batches are not divided among ranks.
        """
        bounds = batch_boundaries(self.lengths, self.max_tokens, self.max_sentences)
        return [range(start, end) for start, end in pairwise(bounds)]

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        """Return the sentence indices sorted by length, with ties in random order."""
        shuffled = rng.permutation(len(self.lengths))
        return shuffled[self.lengths[shuffled].argsort(kind="stable")]

    def _cost(self, batch: np.ndarray) -> int:
        """Estimate the time that an LSTM needs for a batch, in units of one token."""
        return self.lengths[batch].sum() + TIME_STEP_COST * self.lengths[batch].max(initial=0)


class RandomSampler(BucketSampler):
    """A batch sampler that mixes sentences of all lengths. Otherwise it is a `BucketSampler`.

    Args:
        lengths: The number of tokens in each sentence of the dataset.
        max_tokens: The limit on a batch's padded size (sentences x longest sentence).
        max_sentences: The limit on the number of sentences in a batch.
        seed: The seed for shuffling. It must be the same on all ranks.
        rank: This process's rank, from 0.
        world_size: The number of ranks that share the dataset.

    Example:
        >>> from padless.data.sampler import RandomSampler
        >>> [len(batch) for batch in RandomSampler([2, 9, 3, 6], max_sentences=2)]
        [2, 2]
    """

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        """Return the sentence indices in random order."""
        if self.max_tokens is None:
            return rng.permutation(len(self.lengths))
        # With a token limit, a full reshuffle could change the number of batches between epochs,
        # which Lightning can't handle. So the order of the lengths is drawn once, and each epoch
        # only swaps sentences of equal length.
        fixed_permutation = np.random.default_rng(self.seed).permutation(len(self.lengths))
        return super()._order(rng)[fixed_permutation]


SAMPLERS = {"bucket": BucketSampler, "random": RandomSampler}


class FixedBatches:
    """Assigns a fixed list of batches to the ranks in turn, in place of a `BucketSampler`.

    If the batches don't divide evenly, some ranks get an empty batch in the last step.
    """

    def __init__(self, batches: Sequence[Sequence[int]], rank: int, world_size: int) -> None:
        self.rank = rank
        self.world_size = world_size
        self._batches = [np.array(batch) for batch in batches]
        while len(self._batches) % world_size:
            self._batches.append(np.array([]))

    def set_epoch(self, epoch: int) -> None:
        """Do nothing, because every epoch has the same batches."""

    def __len__(self) -> int:
        return len(self._batches) // self.world_size

    def steps(self) -> list[list[np.ndarray]]:
        """Return a nested list in which `[step][rank]` is an array of sentence indices."""
        step_starts = range(0, len(self._batches), self.world_size)
        return [self._batches[start : start + self.world_size] for start in step_starts]


class Step(NamedTuple):
    """A training batch's position in its epoch, and the token counts needed to scale its loss."""

    number: int  # the step's index in the epoch
    ranks: int  # the world size that the batches were made for
    tokens: np.ndarray  # [steps]: the real tokens in each step of the epoch, summed over ranks


def seed_or_global(seed: int | None) -> int:
    """Return `seed`, or if that is None, the seed of Lightning's `seed_everything`, or else 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed


def padding_shares(lengths: np.ndarray, sentences: int = 32) -> dict[str, float]:
    """Return the fraction of padding under three ways of batching, keyed by a description."""
    global_share = 1 - lengths.mean() / lengths.max()
    random_share = RandomSampler(lengths, max_sentences=sentences).padding_share()
    bucketed_share = BucketSampler(lengths, max_sentences=sentences).padding_share()
    return {
        "padded to the longest sentence of all": global_share,
        f"random batches of {sentences}, padded": random_share,
        f"bucketed batches of {sentences}, padded": bucketed_share,
    }


def batch_boundaries(
    lengths: np.ndarray, max_tokens: int | None, max_sentences: int | None = None
) -> list[int]:
    """Fill batches in the given order, and return `bounds`: batch i is `bounds[i]:bounds[i + 1]`.

    `max_tokens` limits the padded size, which is sentences x longest sentence.
    """
    bounds = [0]
    longest = 0
    for index, length in enumerate(lengths.tolist()):
        size = index - bounds[-1] + 1  # the size of the current batch, if this sentence joins it
        longest = max(longest, length)
        too_many_sentences = max_sentences is not None and size > max_sentences
        too_many_tokens = max_tokens is not None and size * longest > max_tokens
        if size > 1 and (too_many_sentences or too_many_tokens):
            bounds.append(index)
            longest = length
    return [*bounds, len(lengths)]


def _split_for_ranks(bounds: list[int], lengths: np.ndarray, world_size: int) -> list[int]:
    """Halve the largest batches until the number of batches is a multiple of `world_size`.

    Every rank then gets the same number of batches, with no sentence dropped or repeated.
    """
    tokens_before = np.append(0, lengths.cumsum())
    while (len(bounds) - 1) % world_size:
        batch_tokens = np.diff(tokens_before[bounds])
        can_split = np.diff(bounds) > 1
        # If every batch is a single sentence, this picks batch 0 and inserts an empty batch.
        largest = np.argmax(np.where(can_split, batch_tokens, 0))
        bounds.insert(largest + 1, (bounds[largest] + bounds[largest + 1]) // 2)
    return bounds


def _validated_lengths(lengths: ArrayLike) -> np.ndarray:
    """Return `lengths` as an int64 array, or raise if they aren't non-negative integers."""
    array = np.asarray(lengths)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ValueError(
            "lengths must be a list or 1-D array of integers: each sentence's number of tokens"
        )
    return array.astype(np.int64, copy=False)


def _check_positive(**counts: int | None) -> None:
    """Raise a ValueError unless each keyword's value is None or a positive integer."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a whole number above 0, not {count!r}")
