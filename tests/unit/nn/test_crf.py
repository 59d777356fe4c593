"""`padless.nn.CRF` against an enumeration of all tag paths, and its input checks."""

from itertools import pairwise, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import padless


def random_case(lengths, seed):
    torch.manual_seed(seed)
    legal = torch.rand(4, 4) < 0.7
    legal[1, :] = legal[:, 1] = True  # so that some path is legal
    crf = padless.nn.CRF(3, legal).double()
    torch.nn.init.normal_(crf.moves)
    return crf, [torch.randn(length, 3).double().requires_grad_() for length in lengths]


def enumerate_paths(crf, logits):
    """Return the loss for tag 0 throughout, and each sentence's best path."""
    loss, best, transitions = 0, [], crf.moves.masked_fill(~crf.legal, -torch.inf)
    for sentence in logits:
        paths = torch.tensor(list(product(range(3), repeat=len(sentence))))
        totals = sentence[torch.arange(len(sentence)), paths].sum(1)
        for before, after in pairwise(torch.nn.functional.pad(paths + 1, (1, 1)).T):
            totals = totals + transitions[before, after]
        loss = loss - totals.log_softmax(0)[0]  # Path 0 has tag 0 throughout.
        best.append(paths[totals.argmax()])
    return loss, best


def loss_for_tag_0(crf, logits):
    packed = pack_sequence(logits, enforce_sorted=False)
    return crf(packed, packed._replace(data=torch.zeros(len(packed.data)).long()))


LENGTHS = st.lists(st.integers(1, 4), min_size=1, max_size=3)


@given(LENGTHS, st.integers(0, 999))
def test_loss_gradients_and_decoded_tags_match_enumeration(lengths, seed):
    crf, logits = random_case(lengths, seed)
    loss, (expected, best) = loss_for_tag_0(crf, logits), enumerate_paths(crf, logits)
    torch.testing.assert_close(loss, expected)
    gradients = [torch.autograd.grad(value, [crf.moves, *logits]) for value in (loss, expected)]
    torch.testing.assert_close(*gradients)
    decoded = crf.decode(pack_sequence(logits, enforce_sorted=False))
    torch.testing.assert_close(unpack_sequence(decoded), best)


@given(LENGTHS, st.integers(0, 999), st.sampled_from(["nothing", "moves", "logits"]))
def test_the_gradient_of_a_gradient_matches_enumeration(lengths, seed, frozen):
    crf, logits = random_case(lengths, seed)
    for tensor in {"nothing": [], "moves": [crf.moves], "logits": logits}[frozen]:
        tensor.requires_grad_(False)
    leaves = [tensor for tensor in (crf.moves, *logits) if tensor.requires_grad]

    def both_orders(loss):
        # Squaring makes the gradient that arrives at the loss depend on the weights too.
        first = torch.autograd.grad(loss.square(), leaves, create_graph=True)
        penalty = sum(gradient.square().sum() for gradient in first)
        return first, torch.autograd.grad(penalty, leaves)

    expected = both_orders(enumerate_paths(crf, logits)[0])
    torch.testing.assert_close(both_orders(loss_for_tag_0(crf, logits)), expected)


@pytest.mark.parametrize("num_tags", [3, 30])
@pytest.mark.parametrize("forbidden", ["starts", "ends", "pairs", "tag 0"])
def test_the_loss_is_infinite_if_the_tags_or_all_paths_are_illegal(num_tags, forbidden):
    legal = torch.ones(num_tags + 1, num_tags + 1, dtype=torch.bool)
    rest = slice(1, None)
    legal[{"starts": 0, "ends": (rest, 0), "pairs": (rest, rest), "tag 0": 1}[forbidden]] = False
    crf = padless.nn.CRF(num_tags, legal)
    loss = loss_for_tag_0(crf, [torch.zeros(length, num_tags) for length in (3, 1)])
    assert loss == torch.inf
    if forbidden == "tag 0":
        assert torch.autograd.grad(loss, crf.moves)[0].isfinite().all()


def test_logits_tags_and_transition_masks_that_do_not_fit_are_rejected():
    def packed(lengths, *shape):
        return pack_sequence([torch.zeros(n, *shape) for n in lengths], enforce_sorted=False)

    module = padless.nn.CRF(3)
    for logits in (torch.zeros(3, 3), packed([2, 1], 4)):
        with pytest.raises(ValueError, match="3 scores for each token"):
            module.decode(logits)
    misfits = packed([1, 2]).long(), packed([3]).long(), packed([2, 1], 3).long()
    for tags in (torch.zeros(3), packed([2, 1]), *misfits):
        with pytest.raises(ValueError, match="packed like the scores"):
            module(packed([2, 1], 3), tags)
    with pytest.raises(ValueError, match="no tag -100"):
        module(packed([2, 1], 3), packed([2, 1])._replace(data=torch.tensor([0, -100, 1])))
    with pytest.raises(ValueError, match="legal must be"):
        padless.nn.CRF(3, torch.ones(3, 3, dtype=torch.bool))
