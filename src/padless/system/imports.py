"""Making the user's own modules importable, and avoiding a slow import of `transformers`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from padless.system.conf_path import CONF

# What to tell a user whose environment is for serving only, and lacks a package.
FULL_INSTALL = "For the full install, run `pip install .` in the padless repository"


def add_user_code_to_path(*folders: str) -> None:
    """Add `folders`, the working folder and the folder of train.py to `sys.path`.

    A `_target_` in the config can then name a module in any of these folders.
    """
    repository = [CONF.parent] if (CONF.parent / "train.py").is_file() else []
    for folder in map(str, [*folders, Path.cwd(), *repository]):
        if folder not in sys.path:
            sys.path.append(folder)  # Append, so that no user's file hides an installed package.


@contextmanager
def without_transformers() -> Iterator[None]:
    """Make `import transformers` give a stub inside the block, unless it was already imported.

    If transformers is installed, torchmetrics imports it for BERTScore, which takes seconds.
    """
    stub = ModuleType("transformers")
    vars(stub)["__getattr__"] = _stub_attribute
    is_stubbed = sys.modules.setdefault("transformers", stub) is stub
    try:
        yield
    finally:
        if is_stubbed:
            del sys.modules["transformers"]


def _stub_attribute(name: str) -> type:
    """Return a placeholder class for any public name that is imported from the stub module."""
    if name.startswith("_"):
        raise AttributeError(name)
    return object
