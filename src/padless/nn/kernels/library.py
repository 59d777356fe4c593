"""The compiled library, if there is one."""

import ctypes
import math
from functools import cache
from typing import Any

import numpy as np

from padless.nn.kernels.build import library_path

CACHE_LINE_BYTES = 64  # bytes

functions: Any = None
INSTRUCTION_SETS: list[str] = []  # those that this CPU can run, the best first
UNAVAILABLE_REASON = None
try:
    functions = ctypes.CDLL(str(library_path()))  # ctypes lets go of the GIL during a call
    functions.instruction_sets.restype = ctypes.c_char_p
    INSTRUCTION_SETS = functions.instruction_sets().decode().split()
except OSError as error:
    UNAVAILABLE_REASON = f"doesn't load: {error}" if library_path().exists() else "isn't built"

instruction_set = next(iter(INSTRUCTION_SETS), None)  # the one in use; None turns the library off


def for_this_cpu(name: str) -> Any:
    return getattr(functions, f"{name}_{instruction_set}")


def function(name: str, arguments: str, returns: Any = None) -> Any:
    """One for this CPU. Each of its arguments is a `p`ointer or an `int64_t` `n`umber."""
    return _function(f"{name}_{instruction_set}", arguments, returns)


@cache
def _function(name: str, arguments: str, returns: Any) -> Any:
    kinds = {"p": ctypes.c_void_p, "n": ctypes.c_int64}
    prototype = ctypes.CFUNCTYPE(returns, *(kinds[letter] for letter in arguments))
    return prototype((name, functions))


def checked_address(array: np.ndarray, dtype: type, *shape: int) -> int:
    """Of an array that is what C will take it for."""
    if array.shape != shape or array.dtype.type is not dtype:
        found = f"{array.dtype} {list(array.shape)}"
        raise ValueError(f"expected {np.dtype(dtype)} {list(shape)}, not {found}")
    return buffer_address(array)


def aligned_empty(*shape: int) -> np.ndarray:
    """Empty floats that start a cache line. NumPy's own don't, so each vector would span two.

    `torch.empty` aligns too, but makes tagging a single sentence slower.
    """
    spare = np.empty(math.prod(shape) + CACHE_LINE_BYTES // 4, np.float32)
    return np.ndarray(shape, np.float32, spare, -buffer_address(spare) % CACHE_LINE_BYTES)


def buffer_address(array: Any) -> int:
    """Quicker than `array.ctypes.data`, and refuses an array that is empty or not contiguous."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


def struct(numbers: str, pointers: str) -> type[ctypes.Structure]:
    """A C struct of `int64_t`s and then pointers, from their names."""
    fields = [(name, ctypes.c_int64) for name in numbers.split()]
    addresses = [(name, ctypes.c_void_p) for name in pointers.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": [*fields, *addresses]})
