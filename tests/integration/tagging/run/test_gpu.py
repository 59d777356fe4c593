"""Tests of training on a GPU. `make test-gpu` runs those that need a real one."""

import pytest
import torch
from helpers import assert_identical, finish, metrics, refusal, start
from taggers import TINY, best_weights, train

import padless


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no working GPU")
@pytest.mark.parametrize("command", ["train", "benchmark"])
def test_a_listed_but_unusable_gpu_is_rejected_before_any_work(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    message = refusal(command, *TINY[1:])  # TINY[0] would choose the CPU.
    assert "device can't be used" in message and "trainer.accelerator=cpu" in message


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["pad", "mask", "pack"])
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_a_model_trained_on_a_gpu_loads_on_the_cpu_and_the_gpu(precision, strategy, tmp_path):
    settings = f"strategy={strategy}", f"trainer.precision={precision}", "trainer.max_epochs=3"
    train(tmp_path, "trainer.accelerator=cuda", *settings, "optimizer.lr=0.02")
    assert metrics(tmp_path)["test/accuracy"] > 0.6
    for device in ("cpu", "cuda"):
        assert padless.load(tmp_path, device=device).tag([["the"]])[0].tags == ["DET"]


@pytest.mark.gpu
@pytest.mark.slow
def test_two_deterministic_gpu_runs_give_identical_weights(tmp_path):
    settings = [*TINY, "trainer.accelerator=cuda", "trainer.deterministic=true"]
    settings += ["data.tag_column=ner", "model/head=crf"]
    for name in "ab":
        result = finish(start(*settings, f"hydra.run.dir={name}", cwd=tmp_path))
        assert result.code == 0, result.err
    assert_identical(best_weights(tmp_path / "a"), best_weights(tmp_path / "b"))


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
@pytest.mark.slow
def test_training_works_on_two_gpus(tmp_path):
    result = finish(start(*TINY, "trainer.devices=2", "trainer.accelerator=gpu", cwd=tmp_path))
    assert result.code == 0 and "2 x cuda" in result.out
