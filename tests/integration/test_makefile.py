"""What `make` would run. Shell scripts stand in for the different Python versions."""

import os
import shutil
import subprocess

import pytest
from helpers import ROOT

BUILD = "src/padless/nn/kernels/build.py"


def write_fake_python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)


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
def test_make_checks_the_python_version_and_clears_only_a_venv_of_another_version(
    default, in_venv, named, expected, tmp_path
):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    write_fake_python(tmp_path / "bin/python3", default)
    write_fake_python(tmp_path / "bin/python3.12", "3.12")
    if in_venv:
        write_fake_python(tmp_path / ".venv/bin/python", in_venv)
        (tmp_path / ".venv/core").touch()
    command = ["make", "--dry-run", "train"]
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    if named == "exported":
        environment["PYTHON"] = "python3.12"
    elif named:
        command.append(f"PYTHON={named}")
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if expected is None:
        assert (
            result.stdout.split()
            == f".venv/bin/python {BUILD} --if-missing .venv/bin/python train.py".split()
        )
    elif "venv" in expected:
        assert result.stdout.startswith(expected) and "pip install" in result.stdout
    else:
        assert result.returncode and expected in result.stderr and not result.stdout
