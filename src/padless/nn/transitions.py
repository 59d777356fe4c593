"""One step of a CRF: how the scores of paths pass from a token's tags to the next token's.

`Transitions` is the definition, and takes a `[tags, tags]` tensor for every token. Its subclasses give
the same answers without one. `transitions` is laid out as in `crf.py`.
"""

from functools import cached_property

import torch
from torch import Tensor

FEW_TAGS = 24  # up to here, the definition's few operations are the quickest
MOST_PAIRS = 2**22  # the numbers in a [tokens, tags, tags] tensor; more tokens go in parts
SAFE_SPREAD = 600  # e^-600 is still a precise float64


def split_transitions(transitions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Views of the scores for starting with a tag, ending with one, and moving between two."""
    return transitions[0, 1:], transitions[1:, 0], transitions[1:, 1:]


def within_entity_transitions(transitions: Tensor) -> Tensor | None:
    """`[links, 2]`: the moves that a scheme allows only inside a type, such as B-PER to I-PER.

    Besides those, any tag that may end a sentence may be followed by any that may start one.
    None if these transitions say more than that, as learned ones do.
    """
    legal = transitions == 0
    may_start, may_end, may_follow = split_transitions(legal)
    free = may_end.unsqueeze(1) & may_start
    if (legal | transitions.isneginf()).all() and (may_follow >= free).all():
        return (may_follow > free).nonzero()
    return None


def fastest_transitions(transitions: Tensor) -> "Transitions":
    if len(transitions) - 1 <= FEW_TAGS or transitions.is_mps:  # which has no float64
        return Transitions(transitions)
    links = within_entity_transitions(transitions)
    return (
        MatmulTransitions(transitions) if links is None else SparseTransitions(transitions, links)
    )


class Transitions:
    def __init__(self, transitions: Tensor) -> None:
        self.start, self.end, self.between = split_transitions(transitions)
        self.both_ways = torch.stack([self.between, self.between.T])  # [2, from, to]
        self._rows = max(1, MOST_PAIRS // self.between.numel())

    def best(self, paths: Tensor) -> Tensor:
        """The best score with which `[sentences, tags]` can move to each tag."""
        found = [(part.unsqueeze(2) + self.between).amax(1) for part in paths.split(self._rows)]
        return torch.cat(found)

    def total(self, paths: Tensor) -> Tensor:
        """The same for the log of the sum, forwards and backwards: `[2, sentences, tags]`."""
        moves, pieces = self.both_ways.unsqueeze(1), paths.split(self._rows, dim=1)
        return torch.cat([(part.unsqueeze(3) + moves).logsumexp(2) for part in pieces], dim=1)

    def expected(self, before: Tensor, after: Tensor) -> Tensor:
        """`[tags, tags]`: the probability of each move, summed over the rows of these paths."""
        counts = self.between.new_zeros(self.between.numel())
        for left, right in zip(before.split(self._rows), after.split(self._rows), strict=True):
            pairs = left.unsqueeze(2) + self.between + right.unsqueeze(1)
            counts += pairs.flatten(1).softmax(1).sum(0)
        return counts.view_as(self.between)

    def is_exact(self, before: Tensor, after: Tensor) -> bool:
        """Were `total` and `expected` right for these paths?"""
        return True


class MatmulTransitions(Transitions):
    """Outside the logarithm, a sum over moves is a matrix product."""

    @cached_property
    def _highest(self) -> Tensor:
        return self.between.max()

    @cached_property
    def _weights(self) -> Tensor:
        return (self.both_ways.double() - self._highest).exp()

    def total(self, paths: Tensor) -> Tensor:
        sums = self._multiply(_relative(paths))
        return sums.log().to(paths.dtype) + (paths.amax(2, keepdim=True) + self._highest)

    def _multiply(self, paths: Tensor) -> Tensor:
        return paths.bmm(self._weights)

    def expected(self, before: Tensor, after: Tensor) -> Tensor:
        left, right, weights = _relative(before), _relative(after), self._weights[0]
        sums = (left @ weights * right).sum(1, keepdim=True)
        return ((left / sums).T @ right * weights).to(before.dtype)

    def is_exact(self, before: Tensor, after: Tensor) -> bool:
        """Not if a path was so far behind that it was rounded to 0, for it may yet win."""
        return bool(sum(map(_spread, (before, self.between.flatten(), after))) < SAFE_SPREAD)


class SparseTransitions(MatmulTransitions):
    """Linear in the tags. A move is a link, or as good as ending a sentence and starting one."""

    def __init__(self, transitions: Tensor, links: Tensor) -> None:
        super().__init__(transitions)
        # [2, 1, links] and [2, 1, tags]: forwards, and then backwards, where the ends swap.
        self._sources = links.T.unsqueeze(1)
        self._targets = self._sources.flip(0)
        self._may_start = torch.stack([self.start, self.end]).double().exp().unsqueeze(1)
        self._may_end = self._may_start.flip(0)

    def best(self, paths: Tensor) -> Tensor:
        sources, targets = self._sources.expand(-1, len(paths), -1)
        free = (paths + self.end).amax(1, keepdim=True) + self.start
        return free.scatter_reduce_(1, targets, paths.gather(1, sources), "amax")

    def _multiply(self, paths: Tensor) -> Tensor:
        shape = 2, paths.shape[1], -1
        free = (paths * self._may_end).sum(2, keepdim=True) * self._may_start
        linked = paths.gather(2, self._sources.expand(shape))
        return free.scatter_add_(2, self._targets.expand(shape), linked)


def _relative(paths: Tensor) -> Tensor:
    """Each path's probability, as a share of the likeliest in its row."""
    return (paths.double() - paths.amax(-1, keepdim=True)).exp()


def _spread(scores: Tensor) -> Tensor:
    """The most that a possible score lies below the highest in its row."""
    behind = scores.amax(-1, keepdim=True) - scores
    return behind.masked_fill(scores.isneginf(), 0).max()
