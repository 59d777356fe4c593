"""Layers for packed sequences, usable in any PyTorch model. The names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# These imports are for type checkers and editors. At run time, `__getattr__` does the importing.
if TYPE_CHECKING:
    from padless.nn.char_cnn import CharCNN as CharCNN
    from padless.nn.conv import Conv1d as Conv1d
    from padless.nn.crf import CRF as CRF
    from padless.nn.gru import GRU as GRU
    from padless.nn.kernels.dispatch import kernel_name as kernel_name
    from padless.nn.lstm import LSTM as LSTM
    from padless.nn.pooling import pool as pool
    from padless.nn.pooling import positions as positions
    from padless.nn.transformer import TransformerEncoder as TransformerEncoder

# The module that defines each public name.
_LAZY_IMPORTS = {
    "CRF": ".crf",
    "GRU": ".gru",
    "LSTM": ".lstm",
    "CharCNN": ".char_cnn",
    "Conv1d": ".conv",
    "TransformerEncoder": ".transformer",
    "kernel_name": ".kernels.dispatch",
    "pool": ".pooling",
    "positions": ".pooling",
}
__all__ = list(_LAZY_IMPORTS)


def __getattr__(name: str) -> Any:
    """Import a layer on first use, so that the C kernels in this folder work without PyTorch."""
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Once the name is in the module, Python no longer calls this function for it.
    globals()[name] = getattr(import_module(_LAZY_IMPORTS[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
