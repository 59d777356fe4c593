"""Context managers that turn a user's mistakes into one-line errors. Bugs keep their traceback."""

import errno
import sys
import traceback
from dataclasses import dataclass
from types import TracebackType

from padless.errors import ConfigError, PadlessError

# The standard library and the dependencies. Any other package in a traceback may hold a bug.
LIBRARIES = sys.stdlib_module_names | {
    *("torch", "torchmetrics", "lightning", "lightning_utilities", "hydra", "omegaconf"),
    *("fsspec", "rich", "mlflow", "tensorboard", "wandb"),
}
# No permission, a read-only disk, a full disk, an exceeded quota, or a file that is too large.
DISK_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class as_config_error:
    """A context manager that re-raises a library's exception as a `ConfigError` about `key`.

    An exception is converted only if every function called from the block, down to the one that
    raised, is in `LIBRARIES`. One that passed through the user's code, or padless's, may be a bug.
    """

    key: str
    error_types: tuple[type[Exception], ...] = (Exception,)
    raised_in: str | None = None  # If given, convert only the errors that this package raised.

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, frames: TracebackType | None) -> None:
        if frames and isinstance(error, self.error_types) and not isinstance(error, PadlessError):
            packages = traceback_packages(frames.tb_next)  # Skip the frame of the `with` block.
            innermost = packages[-1] if packages else None
            if LIBRARIES.issuperset(packages) and self.raised_in in (None, innermost):
                raise ConfigError(f"{self.key}: {error}") from error


class report_disk_errors:
    """A context manager that re-raises a full disk or a denied access as a `PadlessError`.

    An error that passed through the user's own code keeps its traceback.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, frames: TracebackType | None) -> None:
        known_packages = LIBRARIES | {__name__.partition(".")[0]}
        has_user_code = not known_packages.issuperset(traceback_packages(frames)[1:])
        if isinstance(error, OSError) and error.errno in DISK_ERRNOS and not has_user_code:
            action = f"use {error.filename}" if error.filename else "write the output"
            raise PadlessError(f"can't {action}: {error.strerror}") from error


def traceback_packages(frames: TracebackType | None) -> list[str]:
    """Return the top-level package of each frame of a traceback, outermost first."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(frames))
    return [name.partition(".")[0] for name in names]
