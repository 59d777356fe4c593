"""`padless.nn.CRF` against every path, enumerated."""

from itertools import pairwise, product

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import padless


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 999))
def test_the_loss_its_gradients_and_the_best_tags(lengths, seed):
    torch.manual_seed(seed)
    legal = torch.rand(4, 4) < 0.7
    legal[1, :] = legal[:, 1] = True  # so that some path is legal
    crf = padless.nn.CRF(3, legal).double()
    torch.nn.init.normal_(crf.moves)
    scores = [torch.randn(length, 3).double().requires_grad_() for length in lengths]

    expected, best, moves = 0, [], crf.moves.masked_fill(~legal, -torch.inf)
    for sentence in scores:
        paths = torch.tensor(list(product(range(3), repeat=len(sentence))))
        totals = sentence[torch.arange(len(sentence)), paths].sum(1)
        for before, after in pairwise(torch.nn.functional.pad(paths + 1, (1, 1)).T):
            totals = totals + moves[before, after]
        expected = expected - totals.log_softmax(0)[0]  # Path 0 has tag 0 throughout.
        best.append(paths[totals.argmax()])

    packed = pack_sequence(scores, enforce_sorted=False)
    loss = crf(packed, packed._replace(data=torch.zeros(sum(lengths)).long()))
    torch.testing.assert_close(loss, expected)
    gradients = [torch.autograd.grad(value, [crf.moves, *scores]) for value in (loss, expected)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(unpack_sequence(crf.decode(packed)), best)
