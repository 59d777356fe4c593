"""Programs and runs of the release at commit 257ee20 keep working. See `released.py`."""

import json
import shutil
from pathlib import Path

import pytest
import released
import torch
from helpers import checkpoint, run, stock_trainer
from released import assert_takes_the_same_calls
from safetensors.torch import load_file

import padless

STEM = Path(__file__).with_name("format_1")
PINNED = json.loads(STEM.with_suffix(".json").read_text())


def test_all_13_stored_targets_take_their_arguments():
    assert len(PINNED["targets"]) == 13
    for name, parameters in PINNED["targets"].items():
        assert_takes_the_same_calls(released.parameters(released.located(name)), parameters)


@pytest.mark.parametrize("name", PINNED["signatures"])
def test_a_public_name_takes_its_arguments(name):
    assert_takes_the_same_calls(released.signature_of(name), PINNED["signatures"][name])


@pytest.mark.parametrize("option", PINNED["option_keys"])
def test_a_config_option_has_its_keys(option):
    if option == "sweep=optuna":
        pytest.importorskip("optuna")
    pinned = {*PINNED["common_keys"].split(), *PINNED["option_keys"][option].split()}
    assert pinned <= released.config_keys(option)


@pytest.mark.parametrize("strategy", released.STRATEGIES)
def test_twenty_seeded_steps_give_the_same_losses(strategy, tmp_path):
    # That release had the dense update only.
    now, then = released.curve(strategy, tmp_path, "lazy_adam=false"), PINNED["curves"][strategy]
    assert len(then["loss"]) == 20
    assert now["loss"] == pytest.approx(then["loss"], rel=1e-4)  # CPUs round differently
    assert now["lr"] == pytest.approx(then["lr"], rel=1e-6)
    assert set(then["columns"]) <= set(now["columns"])
    assert set(then["metrics"]) <= set(now["metrics"])


def test_the_stored_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released.FORMAT_1, tmp_path / "copy"))
    expected = load_file(STEM.with_suffix(".safetensors"))
    torch.testing.assert_close(released.resumed_weights(), expected, rtol=1e-4, atol=1e-5)


def test_the_stored_checkpoint_opens_as_a_model_and_as_a_module(tmp_path):
    path = released.FORMAT_1 / "run/checkpoints/last.ckpt"
    weights = torch.load(path, weights_only=True)["state_dict"]
    module = padless.TaggingModule.load_from_checkpoint(path)
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)
    tokens = json.loads((released.FORMAT_1 / "expected.json").read_text())["tokens"]
    (tagged,) = padless.load(path).tag([tokens])
    (predicted,) = module.eval().predict_step(module.collate([tokens]))
    assert tagged.scores == pytest.approx(predicted.scores, abs=1e-5)
    with pytest.raises(padless.ModelError, match="only inside its run's folder"):
        padless.load(shutil.copy(path, tmp_path))


def test_a_run_folder_of_format_1_still_tags_and_resumes(tmp_path, monkeypatch):
    """Never regenerate this fixture: it stands for what users have stored."""
    monkeypatch.chdir(shutil.copytree(released.FORMAT_1, tmp_path / "copy"))
    expected = json.loads(Path("expected.json").read_text())
    (tagged,) = padless.load("run").tag([expected["tokens"]])
    assert tagged.tags == expected["tags"]
    assert tagged.scores == pytest.approx(expected["scores"], abs=1e-4)

    assert checkpoint("run")["padless"]["position"] == (6, 1)
    assert run("train", "resume=run").code == 0
    assert checkpoint("run")["padless"]["position"] == (8, 0)
    assert run("train", "resume=run", "trainer.max_epochs=9").code == 0


def test_a_stock_trainers_checkpoint_still_tags_and_resumes(tmp_path):
    """Never regenerate this fixture either. It holds its own vocabulary and vectors."""
    folder = released.FORMAT_1.with_name("format_1_module")
    path, expected = folder / "stock.ckpt", json.loads((folder / "expected.json").read_text())
    (tagged,) = padless.load(path).tag([expected["tokens"]])
    assert tagged.tags == expected["tags"]
    assert tagged.scores == pytest.approx(expected["scores"], abs=1e-4)

    module = padless.TaggingModule.load_from_checkpoint(path)
    data = padless.TaggingData(*[released.FORMAT_1 / "data.tsv"] * 2, max_sentences=2, seed=0)
    trainer = stock_trainer(tmp_path, max_epochs=8, enable_checkpointing=False)
    with pytest.warns(match="ModelCheckpoint"):
        trainer.fit(module, data, ckpt_path=path)
    assert module.scores["val"]["val/loss"] == pytest.approx(expected["final_loss"], rel=1e-4)


@pytest.mark.parametrize("name", ["weights.safetensors", "vectors-0.safetensors"])
def test_nan_is_noticed_in_files_that_have_no_checksum(name, tmp_path):
    path = shutil.copytree(released.FORMAT_1 / "run/model", tmp_path / "m") / name
    path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4)
    with pytest.raises(padless.ModelError, match=rf"{name} is damaged: \S+ holds NaN"):
        padless.load(path.parent)


def test_the_stored_config_starts_a_new_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released.FORMAT_1, tmp_path / "copy"))
    whole = "--config-dir", "run", "--config-name", "config"
    assert "val/loss" in released.command("train", *whole, "trainer.max_epochs=1")
