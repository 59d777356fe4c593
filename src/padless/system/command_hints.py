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
    script = shutil.which("padless", path=Path(sys.executable).parent)  # padless.exe on Windows
    folders = [Path(folder) for folder in imports]
    if script and shutil.which("padless") == script:
        program = "padless"
    elif script:  # The package is installed, but its environment isn't activated.
        program = shlex.quote(short_path(Path(script)))
    else:
        program = f"{shlex.quote(short_path(Path(sys.executable)))} -m padless"
        folders.insert(0, Path(__file__).parents[2])
    search_path = shlex.quote(os.pathsep.join(map(short_path, folders)))
    return f"PYTHONPATH={search_path} {program} {name}" if folders else f"{program} {name}"


def short_path(path: Path) -> str:
    """Return the path relative to the working folder if it is inside, and otherwise unchanged."""
    short = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return short.as_posix()  # Windows takes forward slashes too, and they need no quoting.
