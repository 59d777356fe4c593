"""Ways to run padless as a user does."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import torch

from padless.cli import main

ROOT = Path(__file__).parents[2]
TESTS = f"{ROOT}/tests/support{os.pathsep}{ROOT}/tests/support/tagger"
IN_THE_CLONE = {"PYTHONPATH": f"{ROOT}/src{os.pathsep}{TESTS}"}
ALL_PACKAGES = {"ALL_PACKAGES": "1"}  # see sitecustomize.py


def blocks(page, language, section=None):
    """The code blocks of a page of the docs, or of one of its sections."""
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.M | re.S)
    return list(map(textwrap.dedent, found))


def stock_trainer(folder, **options):
    """Lightning's Trainer, with no word on padless, and no more output than the test asks for."""
    import lightning as L

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    usual = {"accelerator": "cpu", "max_epochs": 1, "default_root_dir": folder}
    return L.Trainer(**quiet | usual | options)


def logged(folder, key):
    """One column of the CSV log."""
    with next(Path(folder).rglob("metrics.csv")).open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def refusal(*arguments):
    """The one message with which a command fails."""
    result = run(*arguments)
    assert result.code == 1
    assert result.err.count("error: ") == 1 and "Traceback" not in result.err
    notes, message = result.err.split("error: ")
    assert "-m" in arguments or all(line.startswith("note: ") for line in notes.splitlines())
    return message


def start(*arguments, cwd, env=None, program=(ROOT / "train.py",)):
    """Start `python train.py` in a process group of its own, as a shell would."""
    return subprocess.Popen(
        [sys.executable, *map(str, [*program, *arguments])],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": TESTS, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """Wait for the process, and for every child that holds its output open."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def has_ended(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.1)
    return False


def metrics(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def checkpoint(folder):
    return torch.load(Path(folder) / "checkpoints" / "last.ckpt", weights_only=True)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
