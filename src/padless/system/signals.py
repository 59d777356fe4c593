"""Context managers that install signal handlers for the duration of a block."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from padless.errors import Stopped

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # SIGINT is Ctrl-C.


def _existing_signals(*names: str) -> list[int]:
    """Return the numbers of those signals that this system has. Windows lacks most signals."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


@contextmanager
def handlers_restored() -> Iterator[None]:
    """After the block, restore the handlers of SIGINT, SIGTERM, SIGHUP and SIGQUIT."""
    signals = (*STOP_SIGNALS, *_existing_signals("SIGHUP", "SIGQUIT"))
    old_handlers = {number: signal.getsignal(number) for number in signals}
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)


@contextmanager
def handle_stop_signals(
    handler: Callable[[int, Any], None], signals: Iterable[int] = STOP_SIGNALS
) -> Iterator[None]:
    """Inside the block, call `handler` on `signals`, which by default are Ctrl-C and SIGTERM.

    Python lets only the main thread set handlers, so in any other thread this does nothing.
    """
    with handlers_restored():
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                signal.signal(number, handler)
        yield


@contextmanager
def clean_exit_on_signals() -> Iterator[None]:
    """Raise `Stopped` on SIGTERM and SIGHUP, so that `finally` blocks remove temporary files."""

    def stop(number: int, frame: Any) -> None:
        raise Stopped(number)

    # Leave a signal alone if it already has a handler, or is ignored, as SIGHUP is under nohup.
    unhandled = [
        number
        for number in _existing_signals("SIGTERM", "SIGHUP")
        if signal.getsignal(number) is signal.SIG_DFL
    ]
    with handle_stop_signals(stop, unhandled):
        yield
