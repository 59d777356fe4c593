"""`transformers` asks huggingface.co for no kernel and no conversion. Mocks stand in for it."""

import os
import pickle
import socket
from unittest.mock import Mock

import pytest
import torch
from helpers import ROOT
from safetensors.torch import load_file
from transformer_vectors import CPU, transformers

import padless
from padless.tagging.pretrained.hf_encoder import load_encoder
from padless.tagging.pretrained.transformer import load_transformer

FIXTURES = ROOT / "tests/fixtures/format_2"


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    def fail(*args, **kwargs):
        pytest.fail("this test must not use the network")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    monkeypatch.setattr(socket.socket, "connect", fail)


def test_no_way_of_building_a_transformer_asks_for_gpu_kernels(tiny_bert, monkeypatch):
    # This is the function that downloads the kernels for a model's device.
    kernelize = Mock(side_effect=lambda model, **options: vars(model).update(_use_kernels=True))
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", kernelize, raising=False)
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    by_name = load_transformer(str(tiny_bert), None)
    module = padless.TaggingModule.load_from_checkpoint(FIXTURES / "frozen/checkpoints/last.ckpt")
    encoders = [
        by_name.frozen_encoder(CPU),
        by_name.trainable(),
        pickle.loads(pickle.dumps(by_name.trainable())),
        padless.load(FIXTURES / "tuned").network.inputs.transformer,
        padless.load(FIXTURES / "frozen").blueprint.vocabulary.transformer.frozen_encoder(CPU),
        module.vocabulary.transformer.trainable(),
    ]
    monkeypatch.setattr(transformers.PreTrainedModel, "device", torch.device("cuda"))
    for encoder in encoders:
        assert not encoder.train().eval().model.use_kernels
    kernelize.assert_not_called()


def test_a_model_with_only_bin_weights_loads_without_a_request_to_convert_them(
    tiny_bert, tmp_path, monkeypatch
):
    weights = load_file(tiny_bert / "model.safetensors")
    torch.save(weights, tmp_path / "pytorch_model.bin")

    def cached_file(repository, name, **options):
        return str(tmp_path / name) if (tmp_path / name).exists() else None

    thread = Mock()  # The conversion would run in a thread of its own.
    hub = {
        "cached_file": cached_file,
        "resolve_revision": lambda *args, **options: "main",
        "has_file": lambda *args, **options: False,
        "is_offline_mode": lambda: False,
        "Thread": thread,
    }
    for name, replacement in hub.items():
        monkeypatch.setattr(transformers.modeling_utils, name, replacement, raising=False)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)

    model = load_encoder(load_transformer(str(tiny_bert), None).config, "someone/model")
    table = weights["bert.embeddings.word_embeddings.weight"]
    assert model.get_input_embeddings().weight.equal(table)
    thread.assert_not_called()
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ
