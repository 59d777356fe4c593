"""Where report.html's predictions are computed. PyTorch's meta device stands in for a GPU."""

from types import SimpleNamespace

import pytest
import torch
from taggers import sample, tiny_module

import padless
from padless.tagging.run import report_page


@pytest.mark.parametrize(("lr", "expected"), [(0.1, "meta"), (None, "cpu")])
def test_only_a_fine_tuned_transformer_goes_back_to_the_training_device(
    lr, expected, tiny_bert, monkeypatch
):
    transformer = {"model": tiny_bert, "lr": lr}
    data = padless.TaggingData(sample("val"), val=False, transformer=transformer)
    data.setup()
    module = tiny_module(data)
    module.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("meta")))
    # Nothing can be computed on the meta device, so replace the tagging itself.
    monkeypatch.setattr(padless.Tagger, "stream", lambda tagger, sentences: iter(()))
    list(report_page._predict(module, data.splits["train"]))
    assert {weight.device.type for weight in module.network.parameters()} == {expected}
