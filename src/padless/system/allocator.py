"""Settings of memory management that make a whole process faster."""

import atexit
import ctypes
import gc
import platform
import sys
from importlib import import_module

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, only to fault them in again.

    This affects the whole process, so the commands call it and the library doesn't.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc allows


def import_and_freeze_gc(module: str) -> None:
    """Import a large library, and keep the garbage collector from searching it again and again."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
            atexit.register(_thaw)
        finally:
            gc.enable()


def _thaw() -> None:
    """Triton, in CUDA builds of PyTorch, lists its frozen objects as leaks at exit."""
    if "triton" in sys.modules:  # else the collection would only slow the exit
        gc.unfreeze()
