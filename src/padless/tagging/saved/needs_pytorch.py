"""The error for a model that needs PyTorch, in an environment for serving that lacks it."""

from importlib import import_module
from pathlib import Path

from padless.errors import ModelError
from padless.system.imports import FULL_INSTALL


class NeedsPyTorchError(ModelError):
    """Raised for a sound model that can't be used here, because PyTorch isn't installed."""


def require_pytorch(model: str | Path, reason: str) -> None:
    """Import PyTorch. If it isn't installed, raise an error that gives the `reason`."""
    try:
        import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        message = f"{model} needs PyTorch, as {reason}. PyTorch isn't installed. {FULL_INSTALL}"
        raise NeedsPyTorchError(message) from None
