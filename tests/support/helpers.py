"""Helpers that run padless as a user does, and read the files that a run writes."""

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
SUPPORT_PATH = f"{ROOT}/tests/support{os.pathsep}{ROOT}/tests/support/tagger"
# Environment variables with which a new process imports padless from this checkout.
IN_THE_CLONE = {"PYTHONPATH": f"{ROOT}/src{os.pathsep}{SUPPORT_PATH}"}
# Lets a new process import the optional packages that sitecustomize.py otherwise hides.
ALL_PACKAGES = {"ALL_PACKAGES": "1"}


def blocks(page, language, section=None):
    """Return the code blocks of a docs page, or of one `## section` of that page."""
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.M | re.S)
    return list(map(textwrap.dedent, found))


def add_blocks_to_their_files(page, folder, section=None):
    """Append a page's Python blocks to the files that they name, and write its YAML blocks."""
    for block in blocks(page, "(?:python|yaml)", section):
        path = folder / re.search(r"^# (\S+\.(?:py|yaml))$", block, re.M)[1]
        path.parent.mkdir(exist_ok=True)
        with path.open("a" if path.suffix == ".py" else "w") as file:
            file.write(block)


def stock_trainer(folder, **options):
    """Return an ordinary Lightning Trainer: quiet, on the CPU, and with no padless callbacks."""
    import lightning as L

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    usual = {"accelerator": "cpu", "max_epochs": 1, "default_root_dir": folder}
    return L.Trainer(**quiet | usual | options)


def logged(folder, key):
    """Return the values of one metric from the CSV log under `folder`."""
    with next(Path(folder).rglob("metrics.csv")).open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


class Result(NamedTuple):
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str


def run(*arguments):
    """Run `padless ARGUMENTS` in this process, and return its `Result`."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def refusal(*arguments):
    """Run a command that must fail with one error message and no traceback. Return the message."""
    result = run(*arguments)
    assert result.code == 1
    assert result.err.count("error: ") == 1 and "Traceback" not in result.err
    notes, message = result.err.split("error: ")
    assert "-m" in arguments or all(line.startswith("note: ") for line in notes.splitlines())
    return message


def start(*arguments, cwd, env=None, program=(ROOT / "train.py",)):
    """Start `python train.py`, or another `program`, in a new process group, as a shell would."""
    return subprocess.Popen(
        [sys.executable, *map(str, [*program, *arguments])],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": SUPPORT_PATH, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """Wait for the process and any child that holds its output open. Return the `Result`."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def has_ended(pid):
    """Return True if the process has exited, or exits within ten seconds."""
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.1)
    return False


def metrics(folder):
    """Return the contents of a run's metrics.json."""
    return json.loads((Path(folder) / "metrics.json").read_text())


def checkpoint(folder):
    """Load a run's last checkpoint."""
    return torch.load(Path(folder) / "checkpoints" / "last.ckpt", weights_only=True)


def assert_identical(actual, expected):
    """Assert that two tensors, or two containers of tensors, are exactly equal."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
