"""Users' files stay whole, and a disk that refuses gets one message."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import IN_THE_CLONE, finish, metrics, refusal, run, start
from taggers import TINY, train

from padless import PadlessError
from padless.system import atomic
from padless.tagging.corpus.download import SAMPLE

PADLESS = [sys.executable, "-m", "padless"]


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_output_keeps_its_link_and_its_mode(command, mode, pos_run, tmp_path):
    target, link = tmp_path / "elsewhere/out", tmp_path / "link"
    target.parent.mkdir()
    target.write_text("old")
    target.chmod(mode)
    link.symlink_to("elsewhere/out")
    assert run(command, f"model={pos_run}", f"input={SAMPLE}/val.tsv", f"output={link}").code == 0
    assert link.is_symlink() and "NOUN" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == mode


def test_a_private_file_is_private_while_it_is_written(tmp_path):
    (tmp_path / "out").touch(0o600)
    with atomic.replacing(tmp_path / "out") as scratch:
        scratch.write_text("secret")
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600


def test_a_link_to_nothing_gets_its_file_and_a_loop_an_error(tmp_path):
    (tmp_path / "link").symlink_to("new")
    atomic.write_text(tmp_path / "link", "a")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "new").read_text() == "a"
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(PadlessError, match="loop"):
        atomic.write_text(tmp_path / "loop", "a")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_a_file_keeps_its_owner(tmp_path):
    (tmp_path / "out").touch()
    os.chown(tmp_path / "out", 1234, 5678)
    atomic.write_text(tmp_path / "out", "a")
    status = (tmp_path / "out").stat()
    assert (status.st_uid, status.st_gid) == (1234, 5678)


@pytest.mark.parametrize("name", ["run.json", "report.html", "config.yaml"])
def test_a_run_overwrites_nobody_elses_file(name, tmp_path):
    for users_file in (name, ".notes.20240101-draft.partial", ".notes.of_March.partial"):
        (tmp_path / users_file).write_text('{"mine": 1}')
    assert name in refusal("train", *TINY, f"hydra.run.dir={tmp_path}")
    left = [path.read_text() for path in tmp_path.iterdir() if path.name != ".lock"]
    assert left == ['{"mine": 1}'] * 3


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory"), KeyError()]
)
def test_results_come_before_the_report(error, pos_run, tmp_path, monkeypatch):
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
def test_a_damaged_record_is_named(name, content, pos_run, tmp_path):
    folder = shutil.copytree(pos_run, tmp_path / "run")
    (folder / name).write_text(content)
    if name != "metrics.json":
        assert f"{name} is damaged" in refusal("train", f"resume={folder}")
    if name != "config.yaml":
        assert f"{name} is damaged" in run("report", f"runs={tmp_path}").out


def run_as_ordinary_user(*arguments):
    """Run a command in a new process to which file permissions apply, even under root."""
    drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    command = [*(drop if os.geteuid() == 0 else []), *PADLESS, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | IN_THE_CLONE, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("part", "devices"), [("", 1), ("logs", 1), ("logs", 2)])
def test_a_read_only_run_folder(part, devices, tmp_path):
    arguments = [*TINY, f"trainer.devices={devices}", f"hydra.run.dir={tmp_path}"]
    if devices == 1:
        train(tmp_path, "trainer.max_steps=1")
        arguments = [f"resume={tmp_path}", "trainer.max_steps=2"]
    (tmp_path / part).mkdir(exist_ok=True)
    (tmp_path / part).chmod(0o555)
    result = run_as_ordinary_user("train", *arguments)
    (tmp_path / part).chmod(0o755)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].endswith("Permission denied")
    assert str(tmp_path / part) in result.stderr


@pytest.mark.slow
def test_a_read_only_output_is_left_alone(pos_run, tmp_path):
    (tmp_path / "out").touch(0o444)
    result = run_as_ordinary_user(
        "predict", f"model={pos_run}", "input=-", f"output={tmp_path}/out"
    )
    assert result.stderr == f"error: output={tmp_path}/out is read-only\n"


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_standard_output_on_a_full_disk(command, pos_run):
    arguments = [*PADLESS, command, f"model={pos_run}", f"input={SAMPLE}/train.tsv"]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            arguments, env=os.environ | IN_THE_CLONE, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert result.stderr == "error: can't write the output: No space left on device\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_predict_leaves_no_file(kind, pos_run, tmp_path):
    if signal.getsignal(kind) is signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    os.mkfifo(tmp_path / "pipe")
    arguments = "predict", f"model={pos_run}", "input=pipe", "output=out"
    environment = {"TMPDIR": str(tmp_path), **IN_THE_CLONE}
    process = start(*arguments, cwd=tmp_path, env=environment, program=PADLESS[1:])
    (tmp_path / "pipe").write_text("So do we .\n" * 1_000_000)
    while not any(tmp_path.glob(".out.*")) and process.poll() is None:
        time.sleep(0.01)
    assert any(tmp_path.glob("padless-*"))
    process.send_signal(kind)
    assert finish(process) == (128 + kind, "", "")
    assert [path.name for path in tmp_path.iterdir() if not path.is_dir()] == ["pipe"]
