"""The compiled predictor on trained models."""

import pytest
import torch
from taggers import assert_alike
from untrained_taggers import TEXT, is_compiled, with_torch_predictor

import padless
from padless.nn.kernels import library
from padless.tagging.serving.torch_predictor import TorchPredictor

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")


@pytest.mark.parametrize("fixture", ["pos_run", "ner_run"])
def test_a_trained_model_uses_the_compiled_predictor_and_builds_no_batch(
    fixture, request, monkeypatch
):
    expected = with_torch_predictor(padless.load(request.getfixturevalue(fixture))).tag(TEXT)
    monkeypatch.delattr(TorchPredictor, "batches")
    tagger = padless.load(request.getfixturevalue(fixture))
    assert len(tagger._selection.predictor.cache) == 0
    assert_alike(tagger.tag(TEXT), expected)


def test_a_model_loaded_in_inference_mode_uses_the_compiled_predictor(pos_run):
    with torch.inference_mode():
        tagger = padless.load(pos_run)
        assert tagger.network.head.linear.weight.is_inference()
    assert is_compiled(tagger) and tagger.tag(TEXT) == padless.load(pos_run).tag(TEXT)
