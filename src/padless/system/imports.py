"""Where a command finds the user's code, and an import that it can do without."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from padless.system.conf_path import CONF


def add_user_code_to_path(*folders: str) -> None:
    """Let a `_target_` name a file in these folders, in the working folder, or beside train.py."""
    clone = [CONF.parent] if (CONF.parent / "train.py").is_file() else []
    for folder in map(str, [*folders, Path.cwd(), *clone]):
        if folder not in sys.path:
            sys.path.append(folder)  # last, so that no file there hides an installed package


@contextmanager
def without_transformers() -> Iterator[None]:
    """torchmetrics imports it for BERTScore wherever it is installed, and that takes seconds."""
    stand_in = ModuleType("transformers")
    vars(stand_in)["__getattr__"] = _any_class
    is_used = sys.modules.setdefault("transformers", stand_in) is stand_in
    try:
        yield
    finally:
        if is_used:
            del sys.modules["transformers"]


def _any_class(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return object
