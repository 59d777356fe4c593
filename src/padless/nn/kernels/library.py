"""Loading the compiled C library with ctypes, and helpers for passing arrays to its functions.

The library is optional. If it is missing, `instruction_set` is None, and callers use PyTorch.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from struct import pack
from typing import Any

import numpy as np

from padless.nn.kernels.build import library_path

CACHE_LINE_BYTES = 64
WIDEST_PANEL = 64  # The largest value of PANEL in matmul.h, which it has under AVX-512.


def _load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(library_path()))
    except OSError:
        if not (library_path().exists() and find_spec("torch")):
            raise
        import_module("torch")  # A system with no OpenMP library of its own can use PyTorch's.
        return ctypes.CDLL(str(library_path()))


functions: Any = None  # the loaded library, whose attributes are its C functions
INSTRUCTION_SETS: list[str] = []  # the instruction sets that this CPU supports, the fastest first
UNAVAILABLE_REASON = None  # completes the sentence "the compiled library ..."
try:
    functions = _load()  # ctypes releases the GIL during each call.
    functions.instruction_sets.restype = ctypes.c_char_p
    INSTRUCTION_SETS = functions.instruction_sets().decode().split()
except OSError as error:
    UNAVAILABLE_REASON = f"doesn't load: {error}" if library_path().exists() else "isn't built"

# The instruction set in use, such as "avx2". Setting this to None turns the library off.
instruction_set = INSTRUCTION_SETS[0] if INSTRUCTION_SETS else None


def untyped_function(name: str) -> Any:
    """Return the C function `name` for the instruction set in use. Integers go as C `int`s."""
    return getattr(functions, f"{name}_{instruction_set}")


def typed_function(name: str, signature: str, returns: Any = None) -> Any:
    """Return the C function `name` for the instruction set in use, with declared argument types.

    `signature` has a letter for each argument: "p" for a pointer, or "n" for an `int64_t`.
    """
    return _bind(f"{name}_{instruction_set}", signature, returns)


@cache
def _bind(symbol: str, signature: str, returns: Any) -> Any:
    c_types = {"p": ctypes.c_void_p, "n": ctypes.c_int64}
    prototype = ctypes.CFUNCTYPE(returns, *(c_types[letter] for letter in signature))
    return prototype((symbol, functions))


def checked_address(array: np.ndarray, dtype: type, *shape: int) -> int:
    """Return the array's address, after checking that it has the dtype and shape that C expects."""
    if array.shape != shape or array.dtype.type is not dtype:
        actual = f"{array.dtype} {list(array.shape)}"
        raise ValueError(
            f"a C kernel expected an array of {np.dtype(dtype)} {list(shape)}, not {actual}"
        )
    return buffer_address(array)


def int64_bytes(values: Sequence[int], count: int) -> bytes:
    """Return exactly `count` integers as a C array. For a short list, this is faster than NumPy."""
    return pack(f"{count}q", *values)


def aligned_empty(*shape: int) -> np.ndarray:
    """Return an uninitialized fp32 array that starts at the start of a CPU cache line.

    `np.empty` doesn't align that far, so SIMD loads would span two cache lines.
    """
    buffer = np.empty(math.prod(shape) + CACHE_LINE_BYTES // 4, np.float32)
    return np.ndarray(shape, np.float32, buffer, -buffer_address(buffer) % CACHE_LINE_BYTES)


def buffer_address(array: Any) -> int:
    """Return the array's address, faster than `.ctypes.data`. Raise if empty or not contiguous."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


def struct(integers: str, pointers: str) -> type[ctypes.Structure]:
    """Return a ctypes struct of `int64_t` fields followed by pointer fields.

    Each argument lists field names, separated by spaces, in the order of the C declaration.
    """
    integer_fields = [(name, ctypes.c_int64) for name in integers.split()]
    pointer_fields = [(name, ctypes.c_void_p) for name in pointers.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": [*integer_fields, *pointer_fields]})
