"""Tests that commands write their output safely, also on a full disk or without permission."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import IN_THE_CLONE, finish, refusal, run, start
from taggers import TINY, sample, train, write_columns

from padless.tagging.corpus.download import SAMPLE

PADLESS = [sys.executable, "-m", "padless"]


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_output_file_keeps_its_symlink_and_its_permissions(command, mode, pos_run, tmp_path):
    target, link = tmp_path / "elsewhere/out", tmp_path / "link"
    target.parent.mkdir()
    target.write_text("old")
    target.chmod(mode)
    link.symlink_to("elsewhere/out")
    assert run(command, f"model={pos_run}", f"input={SAMPLE}/val.tsv", f"output={link}").code == 0
    assert link.is_symlink() and "NOUN" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == mode


def test_an_output_file_appears_only_when_complete(pos_run, tmp_path):
    path = write_columns(tmp_path / "in", sample() * 12)
    path.write_text(path.read_text() + "\tNOUN\n")
    message = refusal("predict", f"model={pos_run}", f"input={path}", f"output={tmp_path}/out")
    last_line = path.read_text().count("\n")
    assert f"line {last_line}" in message
    assert list(tmp_path.iterdir()) == [path]


def run_as_ordinary_user(*arguments):
    """Run a command in a new process to which file permissions apply, even under root."""
    drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    command = [*(drop if os.geteuid() == 0 else []), *PADLESS, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | IN_THE_CLONE, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("part", "devices"), [("", 1), ("logs", 1), ("logs", 2)])
def test_a_read_only_run_folder_gives_an_error_without_a_traceback(part, devices, tmp_path):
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
def test_a_read_only_output_file_is_rejected(pos_run, tmp_path):
    (tmp_path / "out").touch(0o444)
    result = run_as_ordinary_user(
        "predict", f"model={pos_run}", "input=-", f"output={tmp_path}/out"
    )
    advice = "Choose another file, or change its permissions"
    assert result.stderr == f"error: output={tmp_path}/out is read-only. {advice}\n"


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_standard_output_on_a_full_disk_gives_one_error_message(command, pos_run):
    arguments = [*PADLESS, command, f"model={pos_run}", f"input={SAMPLE}/train.tsv"]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            arguments, env=os.environ | IN_THE_CLONE, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert result.stderr == "error: can't write the output: No space left on device\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGHUP])
def test_predict_leaves_no_partial_file_when_a_signal_stops_it(kind, pos_run, tmp_path):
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
