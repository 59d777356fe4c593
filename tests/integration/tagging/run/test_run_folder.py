"""Tests that a run folder's files are never overwritten by mistake, and that damage is reported."""

import json
import shutil

import pytest
from helpers import metrics, refusal, run
from taggers import TINY, train

from padless.shell import run_folder


@pytest.mark.parametrize("name", ["run.json", "report.html", "config.yaml"])
def test_a_run_never_overwrites_a_file_that_it_did_not_write(name, tmp_path):
    for users_file in (name, ".notes.20240101-draft.partial", ".notes.of_March.partial"):
        (tmp_path / users_file).write_text('{"mine": 1}')
    assert name in refusal("train", *TINY, f"hydra.run.dir={tmp_path}")
    left = [path.read_text() for path in tmp_path.iterdir() if path.name != ".lock"]
    assert left == ['{"mine": 1}'] * 3


def test_a_new_run_never_overwrites_results_but_may_reuse_a_failed_runs_folder(tmp_path):
    refusal("train", "data=files", "data.train=absent", f"hydra.run.dir={tmp_path}")
    train(tmp_path, "trainer.max_steps=1")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "never overwrites" in refusal("train", "seed=1", f"hydra.run.dir={tmp_path}")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_resuming_a_run_that_is_still_going_is_rejected(pos_run, tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "LOCK_WAIT", 0.1)
    with run_folder.RunFolder(shutil.copytree(pos_run, tmp_path / "run")).locked():
        assert "still going" in refusal("train", f"resume={tmp_path}/run")


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory"), KeyError()]
)
def test_results_are_saved_even_if_writing_the_report_fails(error, pos_run, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        # The results must be on disk already, in case the process is killed at this point.
        assert "test/accuracy" in metrics(tmp_path / "run")
        assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "finished"
        raise error

    folder = shutil.copytree(pos_run, tmp_path / "run")
    (folder / "metrics.json").unlink()
    monkeypatch.setattr("padless.shell.reports.page.render", fail)
    if isinstance(error, KeyError):  # This is a bug and not a lack of memory, so it is raised.
        with pytest.raises(KeyError):
            run("train", f"resume={folder}")
    else:
        result = run("train", f"resume={folder}")
        assert result.code == 0 and "no report.html: it needs too much memory" in result.err
        assert "accuracy" in result.out and "report.html" not in result.out
    assert json.loads((folder / "run.json").read_text())["status"] == "finished"
    assert not (folder / "report.html").exists()  # The outdated report is removed.


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.json", '{"status": "finished"}'),
        ("run.json", '{"overrides": [], "status": null}'),
        ("run.json", '{"overrides": [1], "status": "finished"}'),
        ("run.json", '{"overrides": [], "status": "failed", "error": 3}'),
        ("run.json", "[" * 100_000),
        ("run.json", '{"overrides": ['),
        ("metrics.json", '{"val/score": "high"}'),
        ("config.yaml", "seed: 0\n"),
    ],
    ids=lambda value: value[:40],
)
def test_a_damaged_file_in_a_run_folder_is_named_in_the_error(name, content, pos_run, tmp_path):
    folder = shutil.copytree(pos_run, tmp_path / "run")
    (folder / name).write_text(content)
    if name != "metrics.json":
        assert f"{name} is damaged" in refusal("train", f"resume={folder}")
    if name != "config.yaml":
        assert f"{name} is damaged" in run("report", f"runs={tmp_path}").out
