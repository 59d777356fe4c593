"""Tests that a bug in a user's code keeps its traceback, while a bad setting gets one line."""

import json
import shutil
import traceback

import pytest
from helpers import finish, refusal, run, start
from taggers import TINY

import padless


def assert_raised_through(caught, name):
    """Assert that the error wasn't turned into a PadlessError, and its traceback has this file."""
    assert not isinstance(caught.value, padless.PadlessError)
    assert any(frame.filename.endswith(name) for frame in traceback.extract_tb(caught.tb))


@pytest.mark.parametrize(
    "override",
    [
        "model.head._target_=forks.BuggyHead",
        "model.head._target_=forks.BuggyLayer",
        "model.head._target_=forks.BuggyForward",
        "+callbacks.mine._target_=forks.BuggyCallback",
        "+callbacks.mine._target_=forks.BuggyLogging",
        "+callbacks.mine._target_=forks.BuggyFiles",
        "+logger.mine._target_=forks.BuggyCallback",
        "optimizer._target_=forks.BuggyOptimizer",
        "scheduler._target_=forks.buggy_schedule",
        "metrics.mine._target_=forks.BuggyMetric",
    ],
)
def test_a_bug_in_a_users_class_keeps_its_traceback(override, tmp_path):
    with pytest.raises(Exception) as caught:
        run("train", *TINY, override, f"hydra.run.dir={tmp_path}")
    assert_raised_through(caught, "forks.py")
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "failed"


def test_a_bug_inside_the_package_keeps_its_traceback(tmp_path, monkeypatch):
    """A fork edits padless's own classes too, so errors in those files may be the user's bugs."""
    monkeypatch.setattr("padless.model.encoder.BiLSTM.layer_type", int)
    with pytest.raises(TypeError) as caught:
        run("train", *TINY, f"hydra.run.dir={tmp_path}")
    assert_raised_through(caught, "encoder.py")


def test_a_failed_import_keeps_its_traceback_but_a_missing_class_gets_one_message(
    tmp_path, monkeypatch
):
    (tmp_path / "needy.py").write_text("import a_package_that_is_missing")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError) as caught:
        run("train", *TINY, "model.head._target_=needy.Head", f"hydra.run.dir={tmp_path}")
    assert_raised_through(caught, "needy.py")
    message = refusal(
        "train", *TINY, "model.head._target_=forks.Absent", f"hydra.run.dir={tmp_path}"
    )
    assert "model.head: there is no forks.Absent" in message


def test_on_loading_a_bug_keeps_its_traceback_but_a_bad_size_is_a_model_error(pos_run, tmp_path):
    def load(part, **changes):
        path = shutil.copytree(pos_run / "model", tmp_path / part) / "model.json"
        description = json.loads(path.read_text())
        description["network"][part] |= changes
        path.write_text(json.dumps(description))
        padless.load(path.parent, trust_code=True)

    with pytest.raises(TypeError) as caught:
        load("head", _target_="forks.BuggyHead")
    assert_raised_through(caught, "forks.py")
    with pytest.raises(padless.ModelError, match=r"model\.json: model\.encoder\.hidden_size must"):
        load("encoder", hidden_size="many")


def test_each_job_of_a_sweep_shows_its_own_traceback(tmp_path, capsys):
    heads = "model.head._target_=forks.BuggyHead,forks.BuggyLayer"
    with pytest.raises(TypeError) as caught:
        padless.cli.main(["train", "-m", *TINY, heads, f"hydra.sweep.dir={tmp_path}"])
    assert_raised_through(caught, "forks.py")
    assert "super().__init__(-input_size" in capsys.readouterr().err


def test_hydra_full_error_shows_the_traceback_of_a_config_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(padless.ConfigError) as caught:
        run("train", *TINY, "optimizer.betas=[2,2]", f"hydra.run.dir={tmp_path}")
    assert "torch/optim/adam" in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_a_bug_on_two_ranks_prints_one_traceback(tmp_path):
    bug = "model.head._target_=forks.BuggyHead"
    result = finish(start(*TINY, bug, "trainer.devices=2", cwd=tmp_path))
    assert result.code == 1 and result.err.count('forks.py", line') == 1
    assert "missing 1 required positional argument: 'legal'" in result.err
