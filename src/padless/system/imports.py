"""Sparing a command an import that only a library's other users need."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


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
