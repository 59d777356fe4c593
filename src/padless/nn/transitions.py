"""One time step of a CRF: how path scores pass from one token's tags to the next token's tags.

`Transitions` is the textbook definition, which builds a `[tags, tags]` tensor for every token. Its
subclasses compute the same sums without that tensor.

The `transitions` matrix is `[tags + 1, tags + 1]`, as in `crf.py`: `transitions[a + 1, b + 1]`
scores tag `b` after tag `a`, row 0 scores a sentence's first tag, and column 0 its last tag. Path
scores (`paths`, `alpha`, `beta`) are in log space, with one score for each tag.
"""

from functools import cached_property

import torch
from torch import Tensor

from padless.nn.transition_links import within_entity_transitions

# Up to this many tags, plain `Transitions` is the fastest, because it makes the fewest calls.
MAX_PLAIN_TAGS = 24
# The most elements in a [tokens, tags, tags] tensor. More tokens are processed in chunks.
MAX_CHUNK_SIZE = 2**22
MAX_SAFE_SPREAD = 600  # exp(-600) still has full precision in float64.


def split_transitions(transitions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return views of the start scores `[tags]`, end scores `[tags]` and the rest `[from, to]`."""
    return transitions[0, 1:], transitions[1:, 0], transitions[1:, 1:]


def fastest_transitions(transitions: Tensor) -> "Transitions":
    """Wrap the matrix in the fastest class for its size, structure and device."""
    # The subclasses are for the CPU. They branch on tensors' values, which would synchronize a GPU,
    # and compute in float64, which is slow or missing on most GPUs.
    if len(transitions) - 1 <= MAX_PLAIN_TAGS or not transitions.is_cpu:
        return Transitions(transitions)
    links = within_entity_transitions(transitions.detach().double().numpy())
    if links is None:
        return MatmulTransitions(transitions)
    return SparseTransitions(transitions, torch.from_numpy(links))


class Transitions:
    """A CRF's transition scores, with the steps of Viterbi and forward-backward in log space."""

    def __init__(self, transitions: Tensor) -> None:
        self.start, self.end, self.between = split_transitions(transitions)
        # [2, from, to]: for reading a sentence forwards, and for reading it backwards.
        self.by_direction = torch.stack([self.between, self.between.T])
        self._chunk_rows = max(1, MAX_CHUNK_SIZE // self.between.numel())

    def max_step(self, paths: Tensor) -> Tensor:
        """Take a Viterbi step: return the best score into each next tag, `[sentences, tags]`."""
        chunks = paths.split(self._chunk_rows)
        return torch.cat([(chunk.unsqueeze(2) + self.between).amax(1) for chunk in chunks])

    def sum_step(self, paths: Tensor) -> Tensor:
        """Take a forward-backward step: return the logsumexp of the scores into each next tag.

        `paths` and the result are `[2, sentences, tags]`, for the forward and backward directions.
        """
        between = self.by_direction.unsqueeze(1)
        chunks = paths.split(self._chunk_rows, dim=1)
        return torch.cat([(chunk.unsqueeze(3) + between).logsumexp(2) for chunk in chunks], dim=1)

    def expected_counts(self, alpha: Tensor, beta: Tensor) -> Tensor:
        """Return `[from, to]`: each transition's probability, summed over pairs of adjacent tokens.

        `alpha` `[pairs, tags]` scores the paths that end at each pair's first token, and `beta` the
        paths that start at its second token.
        """
        counts = self.between.new_zeros(self.between.numel())
        rows = self._chunk_rows
        for left, right in zip(alpha.split(rows), beta.split(rows), strict=True):
            pairs = left.unsqueeze(2) + self.between + right.unsqueeze(1)
            counts += pairs.flatten(1).softmax(1).sum(0)
        return counts.view_as(self.between)

    def is_exact(self, alpha: Tensor, beta: Tensor) -> bool:
        """Return True if `sum_step` and `expected_counts` can't underflow on these path scores."""
        return True


class MatmulTransitions(Transitions):
    """Transitions whose sums are float64 matrix products of probabilities, outside log space."""

    @cached_property
    def _max_score(self) -> Tensor:
        return self.between.max()

    @cached_property
    def _exp_scores(self) -> Tensor:  # [2, from, to], scaled so that the largest is 1
        return (self.by_direction.double() - self._max_score).exp()

    def sum_step(self, paths: Tensor) -> Tensor:
        sums = self._multiply(_scaled_exp(paths))
        return sums.log().to(paths.dtype) + (paths.amax(2, keepdim=True) + self._max_score)

    def _multiply(self, probabilities: Tensor) -> Tensor:
        """Multiply `[2, sentences, tags]` by the exponentiated transition scores."""
        return probabilities.bmm(self._exp_scores)

    def expected_counts(self, alpha: Tensor, beta: Tensor) -> Tensor:
        left, right = _scaled_exp(alpha), _scaled_exp(beta)
        exp_scores = self._exp_scores[0]
        sums = (left @ exp_scores * right).sum(1, keepdim=True)
        return ((left / sums).T @ right * exp_scores).to(alpha.dtype)

    def is_exact(self, alpha: Tensor, beta: Tensor) -> bool:
        """Return False if a path's probability may have underflowed to 0. It might yet have won."""
        return bool(sum(map(_spread, (alpha, self.between.flatten(), beta))) < MAX_SAFE_SPREAD)


class SparseTransitions(MatmulTransitions):
    """The constraints of a tagging scheme, with steps that take time linear in the number of tags.

    A legal transition either is one of the few `links` (see `within_entity_transitions`), or joins
    a tag that may end a sentence to a tag that may start one. One sum or max covers all the latter.
    """

    def __init__(self, transitions: Tensor, links: Tensor) -> None:
        super().__init__(transitions)
        # Dimension 0 is the direction. Going backwards, a link's source and target swap, and so do
        # a sentence's start and end.
        self._sources = links.T.unsqueeze(1)  # [2, 1, links]
        self._targets = self._sources.flip(0)
        self._may_start = torch.stack([self.start, self.end]).double().exp().unsqueeze(1)
        self._may_end = self._may_start.flip(0)  # [2, 1, tags], each 0 or 1

    def max_step(self, paths: Tensor) -> Tensor:
        sources, targets = self._sources.expand(-1, len(paths), -1)
        end_then_start = (paths + self.end).amax(1, keepdim=True) + self.start
        return end_then_start.scatter_reduce_(1, targets, paths.gather(1, sources), "amax")

    def _multiply(self, probabilities: Tensor) -> Tensor:
        shape = 2, probabilities.shape[1], -1
        end_then_start = (probabilities * self._may_end).sum(2, keepdim=True) * self._may_start
        through_links = probabilities.gather(2, self._sources.expand(shape))
        return end_then_start.scatter_add_(2, self._targets.expand(shape), through_links)


def _scaled_exp(paths: Tensor) -> Tensor:
    """Return `exp(paths)` in float64, scaled so that the largest value in each row is 1."""
    return (paths.double() - paths.amax(-1, keepdim=True)).exp()


def _spread(scores: Tensor) -> Tensor:
    """Return the largest gap between a score and its row's maximum, ignoring scores of -inf."""
    gaps = scores.amax(-1, keepdim=True) - scores
    return gaps.masked_fill(scores.isneginf(), 0).max()
