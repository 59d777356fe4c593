"""The fast CRF code for many tags (matmul, sparse and C), against the sum over all tag pairs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from padless import Packing
from padless.nn import crf
from padless.nn import transitions as transitions_module
from padless.nn.kernels import library
from padless.nn.kernels.crf_decode import Decoder
from padless.nn.transition_links import within_entity_transitions
from padless.tagging.corpus.schemes import PREFIXES, TagSet
from padless.tagging.serving.column_decoder import ColumnDecoder


def tagset_of(scheme, types, leave_out=()):
    prefixes = sorted({*PREFIXES[scheme], *"B" * (scheme == "iob1")})
    names = [f"{p}-T{n}".lstrip("-") for n in range(types) for p in prefixes]
    return TagSet(("O", *(name for n, name in enumerate(names) if n not in leave_out)), scheme)


def transitions_of(tagset, learned):
    size, legal = len(tagset) + 1, tagset.legal()
    scores = torch.randn(size, size) if learned else torch.zeros(size, size)
    return crf.masked_transitions(scores, None if legal is None else torch.from_numpy(legal))


@st.composite
def crf_cases(draw, scales=(1, 5, 400)):
    scheme, types = draw(st.sampled_from([*PREFIXES])), draw(st.integers(1, 9))
    tagset = tagset_of(scheme, types, draw(st.sets(st.integers(1, 12), max_size=3)))
    lengths = torch.tensor(draw(st.lists(st.integers(1, 9), min_size=1, max_size=5)))
    torch.manual_seed(draw(st.integers(0, 999)))
    logits = draw(st.sampled_from(scales)) * torch.randn(int(lengths.sum()), len(tagset))
    transitions = transitions_of(tagset, learned=draw(st.booleans()))
    return tagset, logits, transitions, Packing.from_lengths(lengths)


def crf_results(tagset, logits, transitions, packing):
    logits, transitions = (each.detach().requires_grad_() for each in (logits, transitions))
    tags = crf.viterbi(logits, transitions, packing)
    loss = crf.negative_log_likelihood(logits, transitions, tags, packing)
    posterior = crf.Posterior(logits, transitions, packing)
    starts, ends, types = tagset.spans(tags.numpy(), np.append(0, packing.lengths.cumsum(0)))
    spans = map(torch.from_numpy, (starts, ends, tagset.type_of == types[:, None], tagset.breaks))
    return {
        "tags": tags,
        "loss": loss,
        "gradients": torch.autograd.grad(loss, [logits, transitions]),
        "marginals": posterior.marginals,
        "spans": torch.from_numpy(np.array([starts, ends])),
        "entities": posterior.span_probabilities(*spans),
    }


def all_pairs_reference(tagset, logits, transitions, packing):
    """Compute in float64 with the code for few tags, which sums over all tag pairs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transitions_module, "MAX_PLAIN_TAGS", torch.inf)
        return crf_results(tagset, logits.double(), transitions.double(), packing)


@given(crf_cases(), st.sampled_from([1, 2**22]))
def test_matmul_sparse_and_split_transitions_match_the_all_pairs_reference(case, most_pairs):
    (tagset, logits, transitions, packing), expected = case, all_pairs_reference(*case)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transitions_module, "MAX_PLAIN_TAGS", 0)
        patch.setattr(transitions_module, "MAX_CHUNK_SIZE", most_pairs)
        found = crf_results(tagset, logits.double(), transitions.double(), packing)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("scheme", PREFIXES)
def test_fixed_transitions_of_every_scheme_are_sparse_and_learned_ones_are_not(scheme):
    tagset = tagset_of(scheme, 30)
    assert isinstance(
        transitions_module.fastest_transitions(transitions_of(tagset, False)),
        transitions_module.SparseTransitions,
    )
    assert len(within_entity_transitions(transitions_of(tagset, False).numpy())) <= 4 * 30
    assert within_entity_transitions(transitions_of(tagset, True).numpy()) is None


class LargestTensor(TorchDispatchMode):
    """Records the size of the largest tensor that any operation returns."""

    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("scale", [1, 400])
def test_no_tensor_grows_with_tokens_times_tag_pairs(learned, scale, monkeypatch):
    tagset, packing = tagset_of("bio", 50), Packing.from_lengths(torch.full((20,), 3))
    monkeypatch.setattr(transitions_module, "MAX_CHUNK_SIZE", 2 * 101**2)
    torch.manual_seed(0)
    with LargestTensor() as largest:
        crf_results(tagset, scale * torch.randn(60, 101), transitions_of(tagset, learned), packing)
    assert 101**2 < largest.size <= 4 * 101**2


def decode_in_c(tagset, logits, transitions, packing):
    decode = Decoder(transitions.numpy(), tagset.type_of, tagset.breaks)
    best, found = decode(logits.numpy(), np.append(0, packing.lengths.cumsum(0)), threads=2)
    return torch.from_numpy(best), torch.from_numpy(found).double()


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
@given(crf_cases(scales=(1, 5, 20)))
def test_c_decoder_matches_the_reference_tags_entities_and_probabilities(instruction_set, case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "instruction_set", instruction_set)
        (tags, lengths), (probabilities, entities) = decode_in_c(*case)
    expected, starts = all_pairs_reference(*case), lengths.nonzero().squeeze(1)
    assert tags.equal(expected["tags"])
    assert torch.stack([starts, starts + lengths[starts]]).equal(expected["spans"])
    wanted = expected["marginals"].gather(1, tags.unsqueeze(1)).squeeze(1), expected["entities"]
    torch.testing.assert_close((probabilities, entities[starts]), wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
@given(crf_cases(scales=(1, 5, 400)))
def test_the_log_space_fallback_matches_the_reference(case):
    tagset, logits, transitions, packing = case
    decoder = ColumnDecoder(tagset, transitions.numpy())
    decode_in_c = decoder._decode_in_c

    def always_underflow(*arguments):
        best, probabilities = decode_in_c(*arguments)
        best[1], probabilities[:] = 0, np.nan
        return best, probabilities

    decoder._decode_in_c = always_underflow
    found = decoder(logits.numpy(), np.append(0, packing.lengths.cumsum(0)), threads=1)
    expected = all_pairs_reference(*case)
    marginals = expected["marginals"].gather(1, expected["tags"].unsqueeze(1)).squeeze(1)
    assert found.tags == expected["tags"].tolist()
    assert found.probabilities == pytest.approx(marginals.tolist(), abs=1e-6)
    assert [list(entity[:2]) for entity in found.entities] == expected["spans"].T.tolist()
    entity_probabilities = [entity[2] for entity in found.entities]
    assert entity_probabilities == pytest.approx(expected["entities"].tolist(), abs=1e-6)


@pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
def test_a_best_path_that_underflows_gives_nan_in_c_and_exact_marginals_in_pytorch(monkeypatch):
    tagset, packing = tagset_of("bio", 1), Packing.from_lengths(torch.tensor([2]))
    logits = torch.tensor([[0.0, -900, 0], [0, 0, 2000]])  # O, B, I
    case = tagset, logits, transitions_of(tagset, False), packing
    assert decode_in_c(*case)[1][0].isnan().any()
    monkeypatch.setattr(transitions_module, "MAX_PLAIN_TAGS", 0)
    assert crf_results(*case)["marginals"].tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
def test_c_decoder_stays_precise_on_a_long_sentence():
    torch.manual_seed(0)
    tagset, packing = tagset_of("bioes", 2), Packing.from_lengths(torch.tensor([1500]))
    case = tagset, 8 * torch.randn(1500, 9), transitions_of(tagset, True), packing
    (tags, _), (probabilities, _) = decode_in_c(*case)
    marginals = crf.Posterior(case[1].double(), case[2].double(), packing).marginals
    expected = marginals.gather(1, tags.unsqueeze(1)).squeeze(1)
    torch.testing.assert_close(probabilities, expected, rtol=1e-5, atol=1e-7)
