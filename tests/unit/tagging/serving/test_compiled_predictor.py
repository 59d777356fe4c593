"""The compiled predictor against the PyTorch predictor, which runs the network itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from taggers import assert_alike
from untrained_taggers import TEXT, is_compiled, make_tagger, with_torch_predictor

import padless
from padless.model.heads import CRF, Softmax
from padless.nn.kernels import inference, library
from padless.tagging.corpus import vocabulary as vocabularies
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.serving.column_decoder import ColumnDecoder
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.reference_outputs import ReferenceOutputs

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
WORDS = st.sampled_from([word for tokens in TEXT for word in tokens]) | st.text(max_size=9)


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["plain", "bio", "bare"]),
            "head": st.sampled_from([Softmax, CRF]),
            "hidden": st.sampled_from([1, 5, 16, 37]),
            "layers": st.integers(1, 2),
            "word_size": st.sampled_from([0, 7]),
            "char_filters": st.sampled_from([0, 3, 16, 21]),
            "char_width": st.integers(1, 4),
            "feature_size": st.sampled_from([0, 19]),
            "pretrained_size": st.sampled_from([0, 6]),
        }
    ).filter(lambda s: s["word_size"] + s["char_filters"] + s["feature_size"]),
    st.lists(st.lists(WORDS, max_size=9), max_size=6),
    st.sampled_from([0, 60]),
)
def test_tags_and_scores_match_the_torch_predictor(instruction_set, model, sentences, more):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "instruction_set", instruction_set)
        # Turn off the self-check, which would hide a bug by selecting the PyTorch predictor.
        patch.setattr(ReferenceOutputs, "are_reproduced_by", lambda *_: True)
        tagger, sentences = make_tagger(**model), sentences + TEXT[:more]
        assert is_compiled(tagger)
        assert_alike(tagger.tag(sentences), with_torch_predictor(tagger).tag(sentences))


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_are_identical_in_any_batch_and_on_any_number_of_threads(
    threads, instruction_set, monkeypatch
):
    monkeypatch.setattr(library, "instruction_set", instruction_set)
    # For a single row, the C matmul reads weight panels in groups. This size leaves a remainder.
    sizes = {"hidden": 69, "layers": 2}
    alone = [make_tagger("bio", CRF, **sizes).tag([t])[0] for t in TEXT[:3]]
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    tagger = make_tagger("bio", CRF, **sizes)
    assert is_compiled(tagger)
    in_one_batch = tagger.tag(TEXT * 2)
    monkeypatch.setattr(CompiledPredictor, "batch_tokens", 300)
    assert tagger.tag(TEXT * 2) == in_one_batch and in_one_batch[:3] == alone


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
def test_tiny_and_saturated_gates_match_nn_lstm(instruction_set, monkeypatch):
    """Run three steps for every combination of these values in the four gates."""
    monkeypatch.setattr(library, "instruction_set", instruction_set)
    sizes = torch.tensor([1e-6, 0.5, 9, 11, 60, 90, 1e30])
    gates = torch.cartesian_prod(*[torch.cat([sizes, -sizes])] * 4)
    lstm = torch.nn.LSTM(4, 1, bidirectional=True, batch_first=True).requires_grad_(False)
    for name, weight in lstm.named_parameters():
        weight.copy_(torch.eye(4) if name.startswith("weight_ih") else 0)
    layer = inference.BiLSTM({name: weight.numpy() for name, weight in lstm.state_dict().items()})
    steps = np.arange(3 * len(gates) + 1)
    found = layer.recur(
        inference.Table(layer.project(gates.numpy(), 1)), steps[:-1] // 3, steps[::3], 1
    )
    expected, _ = lstm.double()(gates.double().unsqueeze(1).expand(-1, 3, -1))
    np.testing.assert_allclose(found, expected.flatten(0, 1), rtol=2e-6, atol=1e-29)


def test_logits_too_far_apart_for_c_are_decoded_exactly_in_log_space(monkeypatch):
    tagger, calls = make_tagger("bio"), []
    with torch.no_grad():
        tagger.network.head.linear.bias[0] = -1000
    exact = ColumnDecoder._redo_in_log_space
    monkeypatch.setattr(
        ColumnDecoder, "_redo_in_log_space", lambda *a: calls.append(1) or exact(*a)
    )
    assert_alike(tagger.tag(TEXT), with_torch_predictor(tagger).tag(TEXT))
    assert calls


def test_a_feature_added_by_a_fork_is_used_even_if_it_is_rare(monkeypatch):
    tagger, spelled = make_tagger(), vocabularies.spelling_features
    monkeypatch.setattr(vocabularies, "spelling_features", lambda w: [*spelled(w), f"is:{w}"])
    names = [*tagger.blueprint.vocabulary.features[:-1], "is:rare"]
    vocabulary = replace(tagger.blueprint.vocabulary, features=names)
    forked = padless.Tagger(ModelSpec({}, vocabulary, {}), tagger.network)
    assert is_compiled(forked) and forked.tag([["rare"]]) != tagger.tag([["rare"]])
    assert_alike(forked.tag([["rare"]]), with_torch_predictor(forked).tag([["rare"]]))


def test_moving_the_weights_to_shared_memory_leaves_no_dangling_pointer():
    tagger = make_tagger(word_size=300)
    path, weights = tagger._selection.predictor, list(tagger.network.parameters())
    old_addresses = {weight.data_ptr() for weight in weights}
    expected = make_tagger(word_size=300).tag(TEXT)
    tagger.network.share_memory()  # as multiprocessing does; it frees the old memory
    assert not old_addresses & {table.ctypes.data for table in path._embed._alive}
    assert tagger.tag(TEXT) == expected
