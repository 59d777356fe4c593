"""Commands for the user to type next, spelled so that they work in the user's shell."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path


def command_line_for(name: str, imports: Sequence[str] = ()) -> str:
    """`imports` are further folders from which the command must import."""
    script, folders = Path(sys.executable).with_name("padless"), [*map(Path, imports)]
    if shutil.which("padless") == str(script):
        program = "padless"
    elif script.exists():  # It is installed, but the environment isn't activated.
        program = shlex.quote(short_path(script))
    else:
        program = f"{shlex.quote(short_path(Path(sys.executable)))} -m padless"
        folders.insert(0, Path(__file__).parents[2])
    search_path = shlex.quote(os.pathsep.join(map(short_path, folders)))
    return f"PYTHONPATH={search_path} {program} {name}" if folders else f"{program} {name}"


def short_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
