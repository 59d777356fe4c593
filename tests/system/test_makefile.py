"""What `make` would run, with stand-ins for Pythons that need not be installed."""

import os
import shutil
import subprocess

import pytest
from helpers import ROOT


def python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)


def clone(folder):
    """What `make` looks at, with a library that is up to date."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    (kernels := folder / "src/padless/nn/kernels").mkdir(parents=True)
    for name in ("lstm.c", "vector.h", "build.py", "kernels-0.so"):
        (kernels / name).touch()
    return kernels


@pytest.mark.parametrize("changed", ["lstm.c", "vector.h", "build.py", "kernels-0.so"])
def test_an_edited_source_or_a_missing_library_is_built(changed, tmp_path):
    path = clone(tmp_path) / changed
    python(tmp_path / ".venv/bin/python", "3.12")
    (tmp_path / ".venv/core").touch()
    if changed.endswith(".so"):
        path.unlink()
    else:
        os.utime(path, (0, path.stat().st_mtime + 5))
    options = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}, "text": True}
    commands = subprocess.check_output(["make", "--dry-run", "train"], **options)
    assert commands.split()[1::2] == ["src/padless/nn/kernels/build.py", "train.py"]


@pytest.mark.parametrize(
    ("default", "in_venv", "named", "expected"),
    [
        ("3.9", None, None, "python3 is Python 3.9"),
        ("3.14", "3.14", None, "python3 is Python 3.14"),
        ("3.12", "3.12", "absent", "absent is not there"),
        ("3.12", None, None, "python3 -m venv --clear .venv"),
        ("3.9", "3.9", "python3.12", "python3.12 -m venv --clear .venv"),
        ("3.11", "3.11", "python3.12", "python3.12 -m venv --clear .venv"),
        ("3.9", "3.12", None, None),
        ("3.9", "3.11", "exported", None),
        ("3.9", "3.9", "exported", "python3.12 -m venv --clear .venv"),
        ("3.9", "3.12", "python3.12", None),
    ],
)
def test_the_python_is_checked_first_and_only_another_ones_venv_is_cleared(
    default, in_venv, named, expected, tmp_path
):
    clone(tmp_path)
    python(tmp_path / "bin/python3", default)
    python(tmp_path / "bin/python3.12", "3.12")
    if in_venv:
        python(tmp_path / ".venv/bin/python", in_venv)
        (tmp_path / ".venv/core").touch()
    command, environment = (
        ["make", "--dry-run", "train"],
        {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"},
    )
    if named == "exported":
        environment["PYTHON"] = "python3.12"
    elif named:
        command.append(f"PYTHON={named}")
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if expected is None:
        assert result.stdout.split() == [".venv/bin/python", "train.py"]
    elif "venv" in expected:
        assert result.stdout.startswith(expected) and "pip install" in result.stdout
    else:
        assert result.returncode and expected in result.stderr and not result.stdout
