"""Commands for the user to type next, spelled so that they work in the user's shell."""

import shlex
import shutil
import sys
from pathlib import Path


def command(name: str) -> str:
    script = Path(sys.executable).with_name("padless")
    if shutil.which("padless") == str(script):
        return f"padless {name}"
    if script.exists():  # installed, but the environment isn't activated
        return f"{shlex.quote(short(script))} {name}"
    source = shlex.quote(short(Path(__file__).parents[2]))
    return f"PYTHONPATH={source} {shlex.quote(short(Path(sys.executable)))} -m padless {name}"


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
