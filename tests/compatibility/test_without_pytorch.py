"""Models from earlier releases, which were saved with no trial, tag without PyTorch."""

import sys

import pytest
from released import FORMAT_1, FORMAT_2
from taggers import assert_alike
from untrained_taggers import TEXT, with_torch_predictor

import padless
from padless.nn.kernels import library
from padless.tagging.serving.built_in_network import UNEDITED_CODE, code_checksum


def test_the_checksum_of_the_unedited_code_is_current():
    assert code_checksum() == UNEDITED_CODE, (
        "One of the NETWORK_FILES in built_in_network.py has been edited. If the built-in network "
        f"computes what it did, set UNEDITED_CODE there to {code_checksum()!r}. If not, delete "
        "tests/compatibility."
    )


@pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_a_released_model_tags_without_pytorch(fixture, monkeypatch):
    expected = with_torch_predictor(padless.load(fixture / "run")).tag(TEXT)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_alike(padless.load(fixture / "run").tag(TEXT), expected)
