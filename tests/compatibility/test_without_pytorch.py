"""Models from earlier releases, which were saved with no reference outputs, tag without PyTorch."""

import sys

import pytest
from released import FORMAT_1, FORMAT_2
from taggers import assert_alike
from untrained_taggers import TEXT, with_torch_predictor

import padless
from padless.nn.kernels import library
from padless.tagging.serving.built_in_network import UNEDITED_CODE, code_checksum


@pytest.mark.skipif(code_checksum() != UNEDITED_CODE, reason="the network's files were edited")
@pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_a_released_model_tags_without_pytorch(fixture, monkeypatch):
    expected = with_torch_predictor(padless.load(fixture / "run")).tag(TEXT)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_alike(padless.load(fixture / "run").tag(TEXT), expected)
