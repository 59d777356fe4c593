"""Settings of malloc and of the garbage collector that make the whole process faster."""

import atexit
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Look for reference cycles only rarely in a block that makes many objects, but no cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])  # new objects between two scans, by default 700
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """Look for no reference cycles during a short block. This one is safe in library code."""
    if not gc.isenabled():  # Whoever turned it off, such as another thread, turns it on again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def import_and_freeze_gc(module: str) -> None:
    """Import a large library, and exclude its long-lived objects from garbage collection scans."""
    with freeze_gc_if_imported(module):
        import_module(module)


@contextmanager
def freeze_gc_if_imported(module: str) -> Iterator[None]:
    """If the block imports this large library, exclude its objects from garbage collection."""
    was_imported = module in sys.modules
    with rare_garbage_collection():
        yield
    if module in sys.modules and not was_imported:
        gc.freeze()
        atexit.register(_unfreeze_for_triton)


def _unfreeze_for_triton() -> None:
    """Undo `gc.freeze` at exit, or Triton (in CUDA builds of PyTorch) reports leaked objects."""
    if "triton" in sys.modules:  # Without Triton, unfreezing would only slow down the exit.
        gc.unfreeze()
