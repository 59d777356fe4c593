"""Settings of malloc and of the garbage collector that make the whole process faster."""

import atexit
import ctypes
import gc
import platform
import sys
from importlib import import_module

# Parameter numbers for mallopt(), from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Make glibc's malloc keep freed memory for reuse, instead of returning it to the OS.

    Otherwise every training step pays page faults to allocate its tensors again. The setting
    affects the whole process, so only the commands call this function, and library code doesn't.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 256 << 20)  # 256 MiB
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # 32 MiB, the most that older glibc versions allow


def import_and_freeze_gc(module: str) -> None:
    """Import a large library, and exclude its long-lived objects from garbage collection scans."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
            atexit.register(_unfreeze_for_triton)
        finally:
            gc.enable()


def _unfreeze_for_triton() -> None:
    """Undo `gc.freeze` at exit, or Triton (in CUDA builds of PyTorch) reports leaked objects."""
    if "triton" in sys.modules:  # Without Triton, unfreezing would only slow down the exit.
        gc.unfreeze()
