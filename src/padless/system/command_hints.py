"""Formatting the command lines and paths that are printed as suggestions for the user."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path


def command_line_for(name: str, imports: Sequence[str] = ()) -> str:
    """Return a form of `padless NAME` that works in the user's shell, even if it isn't on PATH.

    `imports` are extra folders to put on the command's PYTHONPATH.
    """
    script = Path(sys.executable).with_name("padless")
    folders = [Path(folder) for folder in imports]
    if shutil.which("padless") == str(script):
        program = "padless"
    elif script.exists():  # The package is installed, but its environment isn't activated.
        program = shlex.quote(short_path(script))
    else:
        program = f"{shlex.quote(short_path(Path(sys.executable)))} -m padless"
        folders.insert(0, Path(__file__).parents[2])
    search_path = shlex.quote(os.pathsep.join(map(short_path, folders)))
    return f"PYTHONPATH={search_path} {program} {name}" if folders else f"{program} {name}"


def short_path(path: Path) -> str:
    """Return the path relative to the working folder if it is inside, and otherwise unchanged."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
