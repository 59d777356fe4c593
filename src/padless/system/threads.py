"""Work that lets go of the GIL, on several threads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import Any


def for_each(items: Sequence[Any], work: Callable[[Any], None], threads: int) -> None:
    """The caller is one of the threads. After an error, or Ctrl-C, no more items are begun.

    A `ThreadPoolExecutor` refuses work once the main thread has ended, as it may have in a server.
    """
    waiting = iter(items)
    errors: list[BaseException] = []

    def take_some() -> None:
        try:
            for item in waiting:
                if not errors:
                    work(item)
        except BaseException as error:
            errors.append(error)

    others = []
    with suppress(RuntimeError):  # where no more threads may start, those that did take it all
        for thread in (Thread(target=take_some) for _ in range(threads - 1)):
            thread.start()
            others.append(thread)
    take_some()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
