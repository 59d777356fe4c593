"""A minimal thread pool, for work that releases the GIL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import Any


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
