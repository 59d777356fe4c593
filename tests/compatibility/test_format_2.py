"""Programs and runs of the release at commit 770c91b keep working. See `released.py`.

Never regenerate the fixtures: they stand for what users have stored. All have two tag columns.

- `run` was stopped in mid-epoch. Its config has keys that this release ignored, and
  `data.val_fraction=0`, for which it held out one sentence.
- `frozen` is a stopped run, and `tuned` a model. Both have a feature column and a tiny transformer.
"""

import json
import shutil
from pathlib import Path

import pytest
import released
import torch
from helpers import checkpoint, run
from released import FORMAT_2, assert_takes_the_same_calls
from safetensors.torch import load_file

import padless

STEM = Path(__file__).with_name("format_2")
PINNED = json.loads(STEM.with_suffix(".json").read_text())
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())


def test_all_25_public_names_and_the_4_of_nn_are_pinned():
    names = [name for name in released.public_names() if name in PINNED["signatures"]]
    assert len(names) == 25 + 4


@pytest.mark.parametrize("name", PINNED["targets"])
def test_a_stored_target_takes_its_arguments(name):
    now = released.parameters(released.located(name))
    assert_takes_the_same_calls(now, PINNED["targets"][name])


@pytest.mark.parametrize("name", PINNED["signatures"])
def test_a_public_name_takes_its_arguments(name):
    assert_takes_the_same_calls(released.signature_of(name), PINNED["signatures"][name])


@pytest.mark.parametrize(
    "changed",
    [lambda a, b: 0, lambda a, b=2: 0, lambda c, b=1: 0, lambda a, c=0, b=1: 0, lambda a: 0],
    ids=["lost default", "other default", "renamed", "moved", "removed"],
)
def test_the_signature_check_fails_for_a_change_that_breaks_a_call(changed):
    then = released.parameters(lambda a, b=1: 0)
    assert_takes_the_same_calls(released.parameters(lambda a=0, b=1, c=2: 0), then)
    with pytest.raises(AssertionError):
        assert_takes_the_same_calls(released.parameters(changed), then)


def test_public_objects_have_their_documented_members():
    objects = released.instances()
    for name, members in PINNED["members"].items():
        assert set(members.split()) <= set(dir(objects[name])), name


@pytest.mark.parametrize("option", PINNED["option_keys"])
def test_a_config_option_has_its_keys(option):
    if option == "sweep=optuna":
        pytest.importorskip("optuna")
    pinned = {*PINNED["common_keys"].split(), *PINNED["option_keys"][option].split()}
    assert pinned <= released.config_keys(option)


@pytest.mark.parametrize("strategy", released.STRATEGIES)
def test_twenty_seeded_steps_give_the_same_losses(strategy, tmp_path):
    now, then = released.curve(strategy, tmp_path), PINNED["curves"][strategy]
    assert len(then["loss"]) == 20
    assert now["loss"] == pytest.approx(then["loss"], rel=1e-4)  # CPUs round differently
    assert now["lr"] == pytest.approx(then["lr"], rel=1e-6)
    assert set(then["columns"]) <= set(now["columns"])
    assert set(then["metrics"]) <= set(now["metrics"])


def test_the_stored_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    assert checkpoint("run")["padless"]["position"] == (3, 1)
    expected = load_file(STEM.with_suffix(".safetensors"))
    torch.testing.assert_close(released.resumed_weights(), expected, rtol=1e-4, atol=1e-5)


def test_the_stored_run_resumes_with_overrides_and_then_again(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    for epochs in (4, 5):
        result = run("train", "resume=run", f"trainer.max_epochs={epochs}")
        assert result.code == 0, result.err
        assert checkpoint("run")["padless"]["position"] == (epochs, 0)


@pytest.mark.parametrize("path", ["frozen", "frozen/checkpoints/last.ckpt", "tuned"])
def test_it_tags_as_it_did(path):
    pytest.importorskip("transformers")
    (tagged,) = padless.load(FORMAT_2 / path).tag([EXPECTED["sentence"]])
    assert list(tagged.columns) == list(EXPECTED[path])
    for name, (tags, scores) in EXPECTED[path].items():
        assert tagged.columns[name].tags == tags
        assert tagged.columns[name].scores == pytest.approx(scores, abs=1e-4)


def test_the_stored_run_resumes_to_the_same_loss(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    assert run("train", "resume=frozen").code == 0
    last = checkpoint("frozen")["progress"]["epochs"][-1]
    assert last["val/ner/loss"] == pytest.approx(EXPECTED["final_loss"], rel=1e-2)  # an fp16 cache
