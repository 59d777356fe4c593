"""Telling a mistaken setting, which gets one message, from a bug, which keeps its traceback."""

import errno
import sys
import traceback
from dataclasses import dataclass
from types import TracebackType

from padless.errors import ConfigError, PadlessError

LIBRARIES = sys.stdlib_module_names | {
    *("torch", "torchmetrics", "lightning", "lightning_utilities", "hydra", "omegaconf"),
    *("fsspec", "rich", "mlflow", "tensorboard", "wandb"),
}
NO_BUGS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class as_config_error:
    """Report a library's refusal, inside this block, as a mistake in the config's `key`.

    An error that has passed through any other code, padless's included, is left as it is.
    """

    key: str
    kinds: tuple[type[Exception], ...] = (Exception,)
    raised_in: str | None = None  # if given, only this library's errors count

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, frames: TracebackType | None) -> None:
        if frames and isinstance(error, self.kinds) and not isinstance(error, PadlessError):
            called = traceback_packages(frames.tb_next)
            if LIBRARIES.issuperset(called) and self.raised_in in (None, *called[-1:]):
                raise ConfigError(f"{self.key}: {error}") from error


class report_disk_errors:
    """Report a full or read-only disk in one message, unless a forker's own code has met it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, frames: TracebackType | None) -> None:
        is_ours = {*traceback_packages(frames)[1:]} <= LIBRARIES | {__name__.partition(".")[0]}
        if isinstance(error, OSError) and error.errno in NO_BUGS and is_ours:
            place = f"use {error.filename}" if error.filename else "write the output"
            raise PadlessError(f"can't {place}: {error.strerror}") from error


def traceback_packages(frames: TracebackType | None) -> list[str]:
    """The package of each frame of a traceback, outermost first."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(frames))
    return [name.partition(".")[0] for name in names]
