"""Signal handlers that last for a while only. Python lets just the main thread set them."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from padless.errors import Stopped

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handlers_restored() -> Iterator[None]:
    """Undo whatever the block does to the handlers of the signals that end a program."""
    before = {kind: signal.getsignal(kind) for kind in (*STOPS, signal.SIGHUP, signal.SIGQUIT)}
    try:
        yield
    finally:
        for kind, handler in before.items():
            if handler is not None and signal.getsignal(kind) is not handler:
                signal.signal(kind, handler)


@contextmanager
def handle_stop_signals(
    handler: Callable[[int, Any], None], kinds: Iterable[int] = STOPS
) -> Iterator[None]:
    """Give Ctrl-C and SIGTERM to `handler`."""
    with handlers_restored():
        if threading.current_thread() is threading.main_thread():
            for kind in kinds:
                signal.signal(kind, handler)
        yield


@contextmanager
def clean_exit_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the program as Ctrl-C does, so that scratch files go."""

    def stop(number: int, frame: Any) -> None:
        raise Stopped(number)

    kinds = [k for k in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(k) is signal.SIG_DFL]
    with handle_stop_signals(stop, kinds):
        yield
