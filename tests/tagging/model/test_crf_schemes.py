"""The CRF against every path, enumerated."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence

import padless
from padless.nn import crf
from padless.nn.packing import Packing
from padless.tagging.corpus.schemes import TagSet

TAGSETS = [
    TagSet(("N", "V", "D")),
    TagSet(("O", "B-X", "I-X", "B-Y"), "bio"),
    TagSet(("O", "I-X", "B-X", "I-Y"), "iob1"),
    TagSet(("O", "B-X", "I-X", "E-X", "S-X"), "bioes"),
    TagSet(("O", "B-X", "M-X", "S-Y"), "bmes"),  # nothing can end what B-X starts
    TagSet(("O", "X", "Y"), "bare"),
]


def constrained(moves, tagset):
    legal = tagset.legal()
    return moves if legal is None else moves.masked_fill(~torch.from_numpy(legal), -torch.inf)


@st.composite
def chains(draw):
    tagset = draw(st.sampled_from(TAGSETS))
    lengths = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    torch.manual_seed(draw(st.integers(0, 999)))
    scale = draw(st.sampled_from([1, 3, 300]))
    scores = (scale * torch.randn(sum(lengths), len(tagset)).double()).requires_grad_()
    moves = torch.randn(len(tagset) + 1, len(tagset) + 1).double().requires_grad_()
    return tagset, lengths, scores, moves


def all_paths(scores, transitions):
    """Every path `[paths, tokens]` of one sentence, and its log probability."""
    paths = torch.tensor(list(product(range(scores.shape[1]), repeat=len(scores))))
    totals = scores[torch.arange(len(scores)), paths].sum(1)
    for a, b in pairwise(torch.nn.functional.pad(paths + 1, (1, 1)).T):
        totals = totals + transitions[a, b]
    return paths, totals.log_softmax(0)


@given(chains())
def test_likelihood_and_its_gradients(chain):
    tagset, lengths, scores, moves = chain
    gold, expected = [], 0
    for sentence in scores.split(lengths):
        paths, log_p = all_paths(sentence, constrained(moves, tagset))
        choice = torch.multinomial(log_p.isfinite().float(), 1)[0]
        gold.append(paths[choice])
        expected = expected - log_p[choice]
    packing = Packing.from_lengths(torch.tensor(lengths))
    loss = crf.negative_log_likelihood(scores, constrained(moves, tagset), torch.cat(gold), packing)
    torch.testing.assert_close(loss, expected)
    gradients = [torch.autograd.grad(3 * value, [scores, moves]) for value in (loss, expected)]
    torch.testing.assert_close(*gradients)


@given(chains())
def test_viterbi_and_marginals(chain):
    tagset, lengths, scores, moves = chain
    transitions, packing = constrained(moves, tagset), Packing.from_lengths(torch.tensor(lengths))
    best, marginals = [], []
    for sentence in scores.split(lengths):
        paths, log_p = all_paths(sentence, transitions)
        best.append(paths[log_p.argmax()])
        one_hot = torch.nn.functional.one_hot(paths, len(tagset))
        marginals.append((log_p.exp()[:, None, None] * one_hot).sum(0))
    assert crf.viterbi(scores, transitions, packing).equal(torch.cat(best))
    posterior = crf.Posterior(scores, transitions, packing)
    torch.testing.assert_close(posterior.marginals, torch.cat(marginals))


@given(chains().filter(lambda chain: chain[0].has_entities))
def test_the_probability_of_every_possible_entity(chain):
    tagset, lengths, scores, moves = chain
    transitions, expected, offset = constrained(moves, tagset), {}, 0
    for sentence in scores.detach().split(lengths):
        paths, log_p = all_paths(sentence, transitions)
        for path, probability in zip(paths.numpy(), log_p.exp().tolist(), strict=True):
            for start, end, kind in zip(*tagset.spans(path, np.array([0, len(path)])), strict=True):
                span = (offset + start, offset + end, kind)
                expected[span] = expected.get(span, 0) + probability
        offset += len(sentence)

    starts, ends, kinds = torch.tensor(list(expected)).T
    posterior = crf.Posterior(scores, transitions, Packing.from_lengths(torch.tensor(lengths)))
    opening = torch.from_numpy(tagset.type_of) == kinds[:, None]
    found = posterior.span_probabilities(starts, ends, opening, torch.from_numpy(tagset.breaks))
    assert found.tolist() == pytest.approx(list(expected.values()), abs=1e-9)


def test_fp32_stays_finite_and_precise_on_10000_tokens():
    torch.manual_seed(0)
    scores, moves = 10 * torch.randn(10_002, 5), torch.randn(6, 6, requires_grad=True)
    transitions, packing = (
        constrained(moves, TAGSETS[3]),
        Packing.from_lengths(torch.tensor([2, 10_000])),
    )
    tags = crf.viterbi(scores, transitions, packing)
    loss = crf.negative_log_likelihood(scores.requires_grad_(), transitions, tags, packing)
    loss.backward()
    exact = crf.Posterior(scores.double(), transitions.double(), packing).marginals
    assert 0 < loss < torch.inf and moves.grad.isfinite().all()
    marginals = scores.grad + torch.nn.functional.one_hot(tags)
    torch.testing.assert_close(marginals, exact.float(), atol=1e-4, rtol=0)


@given(chains())
def test_the_module_takes_packed_scores(chain):
    tagset, lengths, scores, moves = chain
    legal = tagset.legal()
    module = padless.nn.CRF(len(tagset), legal)
    module.moves = torch.nn.Parameter(moves)
    best, marginals, expected = [], [], 0
    for sentence in scores.split(lengths):
        paths, log_p = all_paths(sentence, constrained(module.moves, tagset))
        best.append(paths[log_p.argmax()])
        marginals.append(
            torch.einsum("p,pwt->wt", log_p.exp(), torch.eye(len(tagset))[paths].double())
        )
        expected = expected - log_p.max()
    given, tags, marginals = (
        pack_sequence(rows, enforce_sorted=False)
        for rows in (scores.split(lengths), best, marginals)
    )
    torch.testing.assert_close(module.decode(given), tags)
    torch.testing.assert_close(module.marginals(given), marginals)
    losses = module(given, tags), expected
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(x, [scores, module.moves]) for x in losses))


def test_the_module_refuses_what_is_not_packed_alike():
    def packed(lengths, *shape):
        return pack_sequence([torch.zeros(n, *shape) for n in lengths], enforce_sorted=False)

    module = padless.nn.CRF(3)
    for scores in (torch.zeros(3, 3), packed([2, 1], 4)):
        with pytest.raises(ValueError, match="3 scores a token"):
            module.decode(scores)
    misfits = packed([1, 2]).long(), packed([3]).long(), packed([2, 1], 3).long()
    for tags in (torch.zeros(3), packed([2, 1]), *misfits):
        with pytest.raises(ValueError, match="packed as the scores"):
            module(packed([2, 1], 3), tags)
    with pytest.raises(ValueError, match="no tag -100"):
        module(packed([2, 1], 3), packed([2, 1])._replace(data=torch.tensor([0, -100, 1])))
    with pytest.raises(ValueError, match="legal must be"):
        padless.nn.CRF(3, torch.ones(3, 3, dtype=torch.bool))
