"""Tests of `--help`, for `padless` itself and for each command."""

import subprocess
import sys

import pytest
from helpers import ROOT

from padless.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
@pytest.mark.slow
def test_help_has_examples_and_does_not_import_pytorch(command):
    program = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
    program += f"from padless.cli import main; main({[*command.split(), '--help']})"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "src", capture_output=True, text=True
    )
    assert result.returncode == 0 and result.stdout.endswith("False\n")
    assert ("Example" if command else "predict") in result.stdout
