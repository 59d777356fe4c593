"""A sequence tagger that spends no compute on padding. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from padless.errors import ConfigError, DataError, ModelError, PadlessError

if TYPE_CHECKING:
    from padless.data.readers import Sentence, read
    from padless.ops.sparse import select_rows
    from padless.tagger import Entity, Tagged, Tagger, load

__all__ = [
    "ConfigError",
    "DataError",
    "Entity",
    "ModelError",
    "PadlessError",
    "Sentence",
    "Tagged",
    "Tagger",
    "load",
    "read",
    "select_rows",
]

_HOMES = {"read": ".data.readers", "Sentence": ".data.readers", "select_rows": ".ops.sparse"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `padless --help` needn't wait for PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".tagger"), __name__), name)
