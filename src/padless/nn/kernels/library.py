"""The compiled library, if there is one."""

import ctypes
from typing import Any

from padless.nn.kernels.build import library_path

functions: Any = None
INSTRUCTION_SETS: list[str] = []  # those that this CPU can run, the best first
WHY_ABSENT = None
try:
    functions = ctypes.CDLL(str(library_path()))  # ctypes lets go of the GIL during a call
    functions.instruction_sets.restype = ctypes.c_char_p
    INSTRUCTION_SETS = functions.instruction_sets().decode().split()
except OSError as error:
    WHY_ABSENT = f"doesn't load: {error}" if library_path().exists() else "isn't built"

instruction_set = next(iter(INSTRUCTION_SETS), None)  # the one in use; None turns the library off


def for_this_cpu(name: str) -> Any:
    return getattr(functions, f"{name}_{instruction_set}")


def struct(numbers: str, pointers: str) -> type[ctypes.Structure]:
    """A C struct of `int64_t`s and then pointers, from their names."""
    fields = [(name, ctypes.c_int64) for name in numbers.split()]
    addresses = [(name, ctypes.c_void_p) for name in pointers.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": [*fields, *addresses]})
