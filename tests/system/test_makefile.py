"""What `make` would run, with stand-ins for Pythons that need not be installed."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

from padless.nn.kernels.build import library_path

BUILD = "src/padless/nn/kernels/build.py"


def python(path, version):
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
def test_the_python_is_checked_first_and_only_another_ones_venv_is_cleared(
    default, in_venv, named, expected, tmp_path
):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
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
        assert (
            result.stdout.split()
            == f".venv/bin/python {BUILD} --if-missing .venv/bin/python train.py".split()
        )
    elif "venv" in expected:
        assert result.stdout.startswith(expected) and "pip install" in result.stdout
    else:
        assert result.returncode and expected in result.stderr and not result.stdout


@pytest.mark.slow
def test_only_an_edit_of_the_c_builds_it_again(tmp_path):
    kernels = shutil.copytree((ROOT / BUILD).parent, tmp_path / "kernels")
    (kernels / ".#lstm.c").symlink_to("an editor's lock")
    (kernels / library_path().name).touch()

    def build(*arguments):
        command, environment = (
            [sys.executable, kernels / "build.py", *arguments],
            os.environ | {"CC": "false"},
        )
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        return result.returncode, "no working C compiler" in result.stderr

    assert [build("--if-missing"), build()] == [(0, False), (1, True)]
    with (kernels / "simd.h").open("a") as file:
        file.write("// edited\n")
    assert build("--if-missing") == (0, True)
