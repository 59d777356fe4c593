"""A linear-chain CRF on the packed layout: one loop over time steps, none over sentences.

In the functions, `scores` is `[tokens, tags]`, in token order. `transitions[a, b]` scores tag
`b - 1` after tag `a - 1`; row and column 0 are the sentence's edge, and `-inf` forbids a move.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import PackedSequence

from padless.nn.packing import Packing, has_same_packing
from padless.nn.transitions import Transitions, fastest_transitions, split_transitions


class CRF(nn.Module):
    """Takes a `PackedSequence` of scores. Call it for the loss, and `decode` for the best tags.

    `legal[a + 1, b + 1]` says that tag `b` may follow tag `a`, with 0 for the sentence's edge.
    """

    legal: Tensor | None

    def __init__(self, num_tags: int, legal: Tensor | None = None) -> None:
        super().__init__()
        self.moves = nn.Parameter(torch.zeros(num_tags + 1, num_tags + 1))
        legal = None if legal is None else torch.as_tensor(legal)
        if legal is not None and (legal.shape, legal.dtype) != (self.moves.shape, torch.bool):
            raise ValueError(f"legal must be {list(self.moves.shape)} booleans: the edge, and tags")
        self.register_buffer("legal", legal, persistent=False)

    def forward(self, scores: PackedSequence, tags: PackedSequence) -> Tensor:
        """Minus the log probability of `tags`, summed over the sentences."""
        values, transitions, packing = self._unpack(scores)
        if (
            not has_same_packing(scores, tags)
            or tags.data.dim() != 1
            or tags.data.is_floating_point()
        ):
            raise ValueError("the CRF needs a tag number for each token, packed as the scores are")
        if tags.data.is_cpu and len(
            wrong := tags.data[(tags.data < 0) | (tags.data >= values.shape[1])]
        ):
            raise ValueError(f"the CRF has no tag {int(wrong[0])}, and can't ignore a token")
        return negative_log_likelihood(values, transitions, packing.unpack(tags).long(), packing)

    def decode(self, scores: PackedSequence) -> PackedSequence:
        """The tags of each sentence's best sequence."""
        values, transitions, packing = self._unpack(scores)
        return scores._replace(data=viterbi(values, transitions, packing)[packing.order[0]])

    def marginals(self, scores: PackedSequence) -> PackedSequence:
        """Each token's probability of each tag, with no gradient."""
        values, transitions, packing = self._unpack(scores)
        marginals = Posterior(values, transitions, packing).marginals
        return scores._replace(data=marginals[packing.order[0]])

    def _unpack(self, scores: PackedSequence) -> tuple[Tensor, Tensor, Packing]:
        num_tags = len(self.moves) - 1
        if not isinstance(scores, PackedSequence) or scores.data.shape[1:] != (num_tags,):
            raise ValueError(f"the CRF needs a PackedSequence with {num_tags} scores a token")
        packing = Packing.from_batch_sizes(scores.batch_sizes).to(scores.data.device)
        transitions = masked_transitions(self.moves, self.legal)
        return packing.unpack(scores).to(transitions.dtype), transitions, packing


def masked_transitions(moves: Tensor, legal: Tensor | None) -> Tensor:
    """The transitions, never in half precision."""
    moves = moves.to(torch.promote_types(moves.dtype, torch.float32))
    return moves if legal is None else moves.masked_fill(~legal, -torch.inf)


def negative_log_likelihood(
    scores: Tensor, transitions: Tensor, tags: Tensor, packing: Packing
) -> Tensor:
    """Minus the log probability of `tags`, summed over the sentences."""
    first, last = packing.first_and_last()
    previous = (tags + 1).roll(1).index_fill(0, first, 0)
    path = scores.gather(1, tags.unsqueeze(1)).sum() + transitions[:, 0][tags[last] + 1].sum()
    path = path + transitions.flatten().gather(0, previous * len(transitions) + tags + 1).sum()
    return LogPartition.apply(scores, transitions, packing) - path


@torch.no_grad()
def viterbi(scores: Tensor, transitions: Tensor, packing: Packing) -> Tensor:
    """The best tag sequence of every sentence, `[tokens]`."""
    moves = fastest_transitions(transitions)
    first, *later = scores[packing.order[0]].split(packing.batch_sizes.tolist())
    best = [first + moves.start]  # for each step: the best score of a path that ends in each tag
    for step in later:
        paths = moves.best(best[-1][: len(step)]) + step
        best.append(paths - paths.amax(1, keepdim=True))  # keeps long sentences precise

    tags = [first.new_zeros(0, dtype=torch.long)]
    for paths in reversed(best):
        running = len(tags[-1])  # the other sentences end at this step
        onward = torch.cat(
            [moves.both_ways[1, tags[-1]], moves.end.expand(len(paths) - running, -1)]
        )
        tags.append((paths + onward).argmax(1))
    return torch.cat(tags[::-1])[packing.position[0]]


class Posterior:
    """The distribution over tag sequences, from one forward-backward pass."""

    @torch.no_grad()
    def __init__(self, scores: Tensor, transitions: Tensor, packing: Packing) -> None:
        self.packing = packing
        self._run(scores, fastest_transitions(transitions))
        if not self.moves.is_exact(self.up_to, self.from_here):
            self._run(scores, Transitions(transitions))

    def _run(self, scores: Tensor, moves: Transitions) -> None:
        self.moves, packing, start, end = moves, self.packing, moves.start, moves.end
        # The backward pass is a forward pass over reversed sentences, so one loop runs both.
        steps = scores[packing.order].split(packing.batch_sizes.tolist(), dim=1)
        messages = [torch.stack([start, end]).unsqueeze(1).expand_as(steps[0])]
        shifts = []
        for step, size in zip(steps, packing.batch_sizes.tolist()[1:], strict=False):
            message = moves.total((messages[-1] + step)[:, :size])
            shifts.append(message.amax(2, keepdim=True))  # keeps long sentences precise
            messages.append(message - shifts[-1])

        before, after = torch.cat(messages, dim=1)
        before, after = before[packing.position[0]], after[packing.position[1]]
        self.up_to = before + scores  # all paths that end here in each tag
        self.from_here = scores + after  # all paths that start here in each tag
        self.marginals = (self.up_to + after).softmax(1)  # [tokens, tags]

        _, last = packing.first_and_last()
        self.log_partition = (self.up_to[last] + end).logsumexp(1).sum()
        if shifts:
            self.log_partition += torch.cat(shifts, dim=1)[0].sum()

    def expected_moves(self) -> Tensor:
        """How often each transition is taken, in expectation: the gradient of `log_partition`."""
        first, last = self.packing.first_and_last()
        later = self.packing.order[0, len(first) :]
        size = self.marginals.shape[1] + 1
        counts = self.marginals.new_zeros(size, size)
        start, end, between = split_transitions(counts)
        start += self.marginals[first].sum(0)
        end += self.marginals[last].sum(0)
        between += self.moves.expected(self.up_to[later - 1], self.from_here[later])
        return counts

    def span_probabilities(
        self, starts: Tensor, ends: Tensor, kinds: Tensor, breaks: Tensor
    ) -> Tensor:
        """The probability that each `starts[i]:ends[i]` is exactly one segment.

        `kinds[i]` marks the few tags that the segment may have. `breaks[a, b]` says that tag `b`
        after tag `a` starts a new segment.
        """
        is_own, own = kinds.float().topk(max(kinds.sum(1).tolist(), default=0))  # [spans, few]
        goes_on = ~breaks[own.unsqueeze(2), own.unsqueeze(1)] * is_own.unsqueeze(1)

        def advance(mass: Tensor, tokens: Tensor, spans: Tensor) -> Tensor:
            """Of the mass on the spans' tags at `tokens - 1`, what is still in them at `tokens`."""
            tags = own[spans]
            onward = self.moves.between[tags] + self.from_here[tokens[spans]].unsqueeze(1)
            next_given_last = onward.softmax(2).gather(
                2, tags.unsqueeze(1).expand_as(goes_on[spans])
            )
            next_given_last.nan_to_num_(0)  # a tag that nothing may follow has no mass to carry
            return (mass[spans].unsqueeze(2) * next_given_last * goes_on[spans]).sum(1)

        # Take away the paths whose segment began earlier, and in the end those that go on.
        first, last = self.packing.first_and_last()
        mass, earlier = (self.marginals[at].gather(1, own) * is_own for at in (starts, starts - 1))
        inside = ~torch.isin(starts, first)
        mass[inside] -= advance(earlier, starts, inside)
        for offset in range(1, max((ends - starts).tolist(), default=0)):
            running = starts + offset < ends
            mass[running] = advance(mass, starts + offset, running)
        inside = ~torch.isin(ends - 1, last)
        mass[inside] -= advance(mass, ends, inside)
        return mass.sum(1).clamp(0, 1)


class LogPartition(torch.autograd.Function):
    """Its gradients are the marginals, so autograd needn't record the loop."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, transitions: Tensor, packing: Packing) -> Tensor:
        ctx.posterior = Posterior(scores, transitions, packing)
        return ctx.posterior.log_partition.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad * ctx.posterior.marginals, grad * ctx.posterior.expected_moves(), None
