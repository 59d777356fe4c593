"""A linear-chain CRF for packed batches, with one loop over time steps and none over sentences.

In the functions below, `scores` holds the logits (emission scores) `[tokens, tags]` in token order,
that is, one sentence after another. `transitions[a + 1, b + 1]` scores tag `b` after tag `a`. Row 0
scores a sentence's first tag, and column 0 its last tag. A score of `-inf` forbids a transition.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.packing import Packing, has_same_packing
from padless.nn.transitions import Transitions, fastest_transitions, split_transitions
from padless.system.plural import counted

FINITE_MINUS_INF = -1e30  # Its `exp` is 0, and a sum of many still fits in a float32.


class CRF(nn.Module):
    """A linear-chain conditional random field over a `PackedSequence` of logits.

    Call the module for the loss, and `decode` for the best tags. Its one parameter, `moves`, holds
    the learned transition scores `[num_tags + 1, num_tags + 1]`, indexed like `legal`.

    Args:
        num_tags: The number of tags.
        legal: An optional boolean mask `[num_tags + 1, num_tags + 1]` of the allowed transitions.
            `legal[a + 1, b + 1]` says that tag `b` may follow tag `a`, `legal[0, b + 1]` that `b`
            may start a sentence, and `legal[a + 1, 0]` that `a` may end one. None allows all.

    Raises:
        ValueError: If `legal` has another shape or dtype.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence, unpack_sequence
        >>> crf = padless.nn.CRF(num_tags=2)
        >>> logits = [torch.tensor([[4.0, 0.0], [0.0, 4.0]]), torch.tensor([[0.0, 4.0]])]
        >>> scores = pack_sequence(logits)
        >>> tags = pack_sequence([torch.tensor([0, 1]), torch.tensor([1])])
        >>> loss = crf(scores, tags)
        >>> loss.backward()
        >>> [best.tolist() for best in unpack_sequence(crf.decode(scores))]
        [[0, 1], [1]]
        >>> crf.marginals(scores).data.shape
        torch.Size([3, 2])
    """

    legal: Tensor | None

    def __init__(self, num_tags: int, legal: Tensor | None = None) -> None:
        super().__init__()
        # The learned transition scores. Saved models store them under the name `moves`.
        self.moves = nn.Parameter(torch.zeros(num_tags + 1, num_tags + 1))
        if legal is not None:
            legal = torch.as_tensor(legal)
            if legal.shape != self.moves.shape or legal.dtype != torch.bool:
                raise ValueError(
                    f"legal must be a boolean mask of shape {list(self.moves.shape)}: row and "
                    "column 0 are a sentence's start and end, and the others are the tags"
                )
        self.register_buffer("legal", legal, persistent=False)

    def forward(self, scores: PackedSequence, tags: PackedSequence) -> Tensor:
        """Compute the loss: the negative log-likelihood of `tags`.

        Args:
            scores: The logits (emission scores), packed, with data `[tokens, num_tags]`.
            tags: The gold tag ids, packed like `scores`, with data `[tokens]`. There is no
                `ignore_index`.

        Returns:
            A scalar: the sum, not the mean, over the sentences. It is infinite if `tags` has a
            transition that `legal` forbids. If a sentence has no legal tag sequence at all, the
            loss is infinite and its gradient is NaN, as for `nn.CTCLoss`.

        Raises:
            ValueError: If an argument has a wrong shape or packing, or, on a CPU, if a tag id is
                out of range.
        """
        logits, transitions, packing = self._prepare(scores)
        if (
            not has_same_packing(scores, tags)
            or tags.data.dim() != 1
            or tags.data.is_floating_point()
        ):
            raise ValueError(
                "the CRF needs tags as a PackedSequence with one integer tag id for each token, "
                "packed like the scores"
            )
        if tags.data.is_cpu:  # On a GPU, this check would force a synchronization.
            bad_tags = tags.data[(tags.data < 0) | (tags.data >= logits.shape[1])]
            if len(bad_tags):
                raise ValueError(
                    f"the CRF has no tag {int(bad_tags[0])}: tag ids run from 0 to "
                    f"{logits.shape[1] - 1}, and there is no ignore_index to skip a token"
                )
        return negative_log_likelihood(logits, transitions, packing.unpack(tags).long(), packing)

    def decode(self, scores: PackedSequence) -> PackedSequence:
        """Find each sentence's most probable tag sequence, with the Viterbi algorithm.

        Args:
            scores: The logits (emission scores), packed, with data `[tokens, num_tags]`.

        Returns:
            The tag ids, packed like `scores`, with data `[tokens]`. They are meaningless for a
            sentence that has no legal tag sequence.
        """
        logits, transitions, packing = self._prepare(scores)
        return scores._replace(data=viterbi(logits, transitions, packing)[packing.order[0]])

    def marginals(self, scores: PackedSequence) -> PackedSequence:
        """Compute the probability of each tag at each token, summed over all tag sequences.

        Args:
            scores: The logits (emission scores), packed, with data `[tokens, num_tags]`.

        Returns:
            The probabilities, packed like `scores`, with data `[tokens, num_tags]` and no gradient.
            They are NaN for a sentence that has no legal tag sequence.
        """
        logits, transitions, packing = self._prepare(scores)
        marginals = Posterior(logits, transitions, packing).marginals
        return scores._replace(data=marginals[packing.order[0]])

    def _prepare(self, scores: PackedSequence) -> tuple[Tensor, Tensor, Packing]:
        """Return the logits in token order, the masked transitions and the packing."""
        num_tags = len(self.moves) - 1
        if not isinstance(scores, PackedSequence) or scores.data.shape[1:] != (num_tags,):
            raise ValueError(
                f"the CRF needs a PackedSequence with {counted(num_tags, 'score')} for each token, "
                "one for each tag"
            )
        packing = Packing.from_batch_sizes(scores.batch_sizes).to(scores.data.device)
        transitions = masked_transitions(self.moves, self.legal)
        return packing.unpack(scores).to(transitions.dtype), transitions, packing


def masked_transitions(transitions: Tensor, legal: Tensor | None) -> Tensor:
    """Return the transition scores in at least fp32, with `-inf` wherever `legal` is False."""
    transitions = transitions.to(torch.promote_types(transitions.dtype, torch.float32))
    return transitions if legal is None else transitions.masked_fill(~legal, -torch.inf)


def negative_log_likelihood(
    scores: Tensor, transitions: Tensor, tags: Tensor, packing: Packing
) -> Tensor:
    """Return the negative log-likelihood of `tags` `[tokens]`, summed over the sentences."""
    first, last = packing.first_and_last()
    # Each token's row of `transitions`: the previous tag + 1, or 0 at the start of a sentence.
    previous = (tags + 1).roll(1).index_fill(0, first, 0)
    # The gold path's score is its emissions and end scores, plus the transition into each token.
    gold = scores.gather(1, tags.unsqueeze(1)).sum() + transitions[:, 0][tags[last] + 1].sum()
    gold = gold + transitions.flatten().gather(0, previous * len(transitions) + tags + 1).sum()
    return NegativeLogLikelihood.apply(scores, transitions, gold, packing)


@torch.no_grad()
def viterbi(scores: Tensor, transitions: Tensor, packing: Packing) -> Tensor:
    """Return the most probable tag sequence of every sentence, as `[tokens]` in token order."""
    stepper = fastest_transitions(transitions)
    first_step, *later_steps = scores[packing.order[0]].split(packing.batch_sizes.tolist())
    # For each step, [sentences, tags]: the best score of a path that ends in each tag.
    best = [first_step + stepper.start]
    for step in later_steps:
        paths = stepper.max_step(best[-1][: len(step)]) + step
        # Subtracting the maximum keeps the scores small, and so precise, in a long sentence.
        best.append(paths - paths.amax(1, keepdim=True))

    # Backtrack from the last step: choose each tag given the tag that was chosen after it.
    tags = [first_step.new_zeros(0, dtype=torch.long)]
    for paths in reversed(best):
        continuing = len(tags[-1])  # The first rows have a next token. The other rows end here.
        outgoing = torch.cat(
            [stepper.by_direction[1, tags[-1]], stepper.end.expand(len(paths) - continuing, -1)]
        )
        tags.append((paths + outgoing).argmax(1))
    return torch.cat(tags[::-1])[packing.position[0]]


class Posterior:
    """The CRF's distribution over tag sequences, computed by the forward-backward algorithm.

    Attributes:
        marginals: `[tokens, tags]`: the probability of each tag at each token.
        log_partition: The log of the normalizing constant, summed over the sentences.
        alpha: `[tokens, tags]`: the log score of all paths from the sentence's start to each tag.
        beta: `[tokens, tags]`: the same from each tag to the sentence's end. Both `alpha` and
            `beta` include the token's own logit, and each row is shifted by some constant.
    """

    @torch.no_grad()
    def __init__(self, scores: Tensor, transitions: Tensor, packing: Packing) -> None:
        self.packing = packing
        self._forward_backward(scores, fastest_transitions(transitions))
        if not self.transitions.is_exact(self.alpha, self.beta):
            # The fast sums may have underflowed, so repeat them in log space.
            self._forward_backward(scores, Transitions(transitions))

    def _forward_backward(self, scores: Tensor, transitions: Transitions) -> None:
        self.transitions = transitions
        packing = self.packing
        start, end = transitions.start, transitions.end
        # The backward recursion is the forward one over reversed sentences, so one loop runs both.
        # Each step's logits and incoming messages are [2 directions, sentences, tags].
        steps = scores[packing.order].split(packing.batch_sizes.tolist(), dim=1)
        messages = [torch.stack([start, end]).unsqueeze(1).expand_as(steps[0])]
        shifts = []
        for step, next_size in zip(steps, packing.batch_sizes.tolist()[1:], strict=False):
            message = transitions.sum_step((messages[-1] + step)[:, :next_size])
            # Subtracting the maximum keeps the scores small, and so precise, in a long sentence.
            shifts.append(message.amax(2, keepdim=True))
            messages.append(message - shifts[-1])

        from_left, from_right = torch.cat(messages, dim=1)
        from_left, from_right = from_left[packing.position[0]], from_right[packing.position[1]]
        self.alpha = from_left + scores
        self.beta = scores + from_right
        self.marginals = (self.alpha + from_right).softmax(1)

        _, last = packing.first_and_last()
        self.log_partition = (self.alpha[last] + end).logsumexp(1).sum()
        if shifts:  # Add back what the forward direction subtracted.
            self.log_partition += torch.cat(shifts, dim=1)[0].sum()

    def expected_transition_counts(self) -> Tensor:
        """Return each transition's expected count, which is the gradient of `log_partition`."""
        first, last = self.packing.first_and_last()
        not_first = self.packing.order[0, len(first) :]  # the tokens that have a previous token
        size = self.marginals.shape[1] + 1
        counts = self.marginals.new_zeros(size, size)
        start, end, between = split_transitions(counts)  # views, so `+=` writes into `counts`
        start += self.marginals[first].sum(0)
        end += self.marginals[last].sum(0)
        between += self.transitions.expected_counts(self.alpha[not_first - 1], self.beta[not_first])
        return counts

    def span_probabilities(
        self, starts: Tensor, ends: Tensor, tag_mask: Tensor, breaks: Tensor
    ) -> Tensor:
        """Return the probability that each span `starts[i]:ends[i]` is exactly one entity.

        `tag_mask` `[spans, tags]` marks the few tags of each span's entity type. `breaks[a, b]` is
        True if tag `b` after tag `a` doesn't continue an entity.
        """
        # [spans, k]: the ids of each span's tags. `is_real` is 0 where a span has fewer than k.
        is_real, span_tags = tag_mask.float().topk(max(tag_mask.sum(1).tolist(), default=0))
        # [spans, k, k]: 1 where the second tag continues the first tag's entity.
        continues = ~breaks[span_tags.unsqueeze(2), span_tags.unsqueeze(1)] * is_real.unsqueeze(1)

        def advance(mass: Tensor, tokens: Tensor, spans: Tensor) -> Tensor:
            """Carry probability `mass` `[spans, k]` from `tokens - 1` to `tokens`.

            Only paths that continue the entity are kept. `spans` is a mask of the rows to compute.
            """
            tags = span_tags[spans]
            outgoing = self.transitions.between[tags] + self.beta[tokens[spans]].unsqueeze(1)
            next_given_previous = outgoing.softmax(2).gather(
                2, tags.unsqueeze(1).expand_as(continues[spans])
            )
            next_given_previous.nan_to_num_(0)  # The softmax is NaN if no tag may follow this tag.
            return (mass[spans].unsqueeze(2) * next_given_previous * continues[spans]).sum(1)

        # Start from the marginals at the span's first token, minus the paths whose entity began
        # earlier. Follow the entity to the span's end, and subtract the paths that continue it.
        first, last = self.packing.first_and_last()
        mass = self.marginals[starts].gather(1, span_tags) * is_real
        mass_before = self.marginals[starts - 1].gather(1, span_tags) * is_real
        has_previous = ~torch.isin(starts, first)
        mass[has_previous] -= advance(mass_before, starts, has_previous)
        for offset in range(1, max((ends - starts).tolist(), default=0)):
            unfinished = starts + offset < ends
            mass[unfinished] = advance(mass, starts + offset, unfinished)
        has_next = ~torch.isin(ends - 1, last)
        mass[has_next] -= advance(mass, ends, has_next)
        return mass.sum(1).clamp(0, 1)


class NegativeLogLikelihood(torch.autograd.Function):
    """The log partition function, summed over the sentences, minus the gold paths' score.

    The log partition function's gradients are the marginals and the expected transition counts, so
    autograd needn't record the loop over time steps.
    """

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, transitions: Tensor, gold: Tensor, packing: Packing
    ) -> Tensor:
        ctx.posterior = Posterior(scores, transitions, packing)
        ctx.save_for_backward(scores, transitions)
        # If no path is legal, both terms are -inf, and their difference would be NaN.
        return (ctx.posterior.log_partition - gold).masked_fill(gold.isneginf(), torch.inf)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        posterior = ctx.posterior
        if torch.is_grad_enabled():  # `create_graph=True` asks for gradients with a gradient.
            scores, transitions = ctx.saved_tensors
            marginals, counts = _differentiable_gradients(scores, transitions, posterior.packing)
        else:
            marginals, counts = posterior.marginals, posterior.expected_transition_counts()
        return grad * marginals, grad * counts, -grad, None


def _differentiable_gradients(
    scores: Tensor, transitions: Tensor, packing: Packing
) -> tuple[Tensor, ...]:
    """Return the log partition function's gradients, by autograd through the forward algorithm."""
    # The gradient of `logsumexp` is NaN over a row of -inf, so those scores are made finite.
    scores = scores.clamp(min=FINITE_MINUS_INF).requires_grad_()
    transitions = transitions.clamp(min=FINITE_MINUS_INF).requires_grad_()
    start, end, between = split_transitions(transitions)
    first_step, *later_steps = scores[packing.order[0]].split(packing.batch_sizes.tolist())
    paths = first_step + start
    finished = []
    for step in later_steps:
        finished.append(paths[len(step) :])  # These sentences have no more tokens.
        paths = (paths[: len(step)].unsqueeze(2) + between).logsumexp(1) + step
        # Subtracting a constant keeps the scores precise, and doesn't change the gradients.
        paths = paths - paths.detach().amax(1, keepdim=True)
    shifted_log_partition = (torch.cat([*finished, paths]) + end).logsumexp(1).sum()
    return torch.autograd.grad(shifted_log_partition, [scores, transitions], create_graph=True)
