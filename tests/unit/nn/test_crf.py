"""`padless.nn.CRF` against an enumeration of all tag paths, and its input checks."""

from itertools import pairwise, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import padless


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 999))
def test_loss_gradients_and_decoded_tags_match_enumeration(lengths, seed):
    torch.manual_seed(seed)
    legal = torch.rand(4, 4) < 0.7
    legal[1, :] = legal[:, 1] = True  # so that some path is legal
    crf = padless.nn.CRF(3, legal).double()
    torch.nn.init.normal_(crf.moves)
    logits = [torch.randn(length, 3).double().requires_grad_() for length in lengths]

    expected, best, transitions = 0, [], crf.moves.masked_fill(~legal, -torch.inf)
    for sentence in logits:
        paths = torch.tensor(list(product(range(3), repeat=len(sentence))))
        totals = sentence[torch.arange(len(sentence)), paths].sum(1)
        for before, after in pairwise(torch.nn.functional.pad(paths + 1, (1, 1)).T):
            totals = totals + transitions[before, after]
        expected = expected - totals.log_softmax(0)[0]  # Path 0 has tag 0 throughout.
        best.append(paths[totals.argmax()])

    packed = pack_sequence(logits, enforce_sorted=False)
    loss = crf(packed, packed._replace(data=torch.zeros(sum(lengths)).long()))
    torch.testing.assert_close(loss, expected)
    gradients = [torch.autograd.grad(value, [crf.moves, *logits]) for value in (loss, expected)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(unpack_sequence(crf.decode(packed)), best)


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
