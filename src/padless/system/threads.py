"""How many threads to compute on, and a minimal thread pool for work that releases the GIL."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import Any

from padless.system.cores import threads_per_rank

_threads_without_pytorch = threads_per_rank()


def thread_count() -> int:
    """Return the number of threads to use. Once PyTorch is imported, that is PyTorch's number."""
    # The attribute is missing while another thread is still importing PyTorch.
    get_num_threads = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return get_num_threads() if get_num_threads else _threads_without_pytorch


def set_thread_count(threads: int) -> None:
    """Set what `thread_count` returns, without importing PyTorch."""
    global _threads_without_pytorch
    _threads_without_pytorch = threads
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)


def for_each(items: Sequence[Any], work: Callable[[Any], None], threads: int) -> None:
    """Call `work` on every item, using up to `threads` threads, including the calling thread.

    After an exception or Ctrl-C, no more items are started, and the first exception is re-raised.
    `ThreadPoolExecutor` isn't used because it rejects work once the main thread has ended, which
    can happen in a server.
    """
    remaining = iter(items)  # All threads take their items from this one iterator.
    errors: list[BaseException] = []

    def worker() -> None:
        try:
            for item in remaining:
                if not errors:
                    work(item)
        except BaseException as error:
            errors.append(error)

    started = []
    with suppress(RuntimeError):  # If a thread can't start, the running threads do all the work.
        for _ in range(threads - 1):
            thread = Thread(target=worker)
            thread.start()
            started.append(thread)
    worker()
    for thread in started:
        thread.join()
    if errors:
        raise errors[0]
