"""The package's logger and progress bars. The commands print both to standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("padless")


class _TqdmHandler(logging.Handler):
    """A log handler that prints through tqdm, so that a message doesn't garble a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(f"note: {record.getMessage()}", file=sys.stderr)


def show_notices(show: bool = True) -> None:
    """Print log messages to standard error as `note: ...`. With `show=False`, print only errors.

    Only the commands call this. A program that imports padless configures the logger itself.
    """
    log.handlers = [_TqdmHandler()]
    log.propagate = False
    log.setLevel(logging.INFO if show else logging.ERROR)


def progress_bar(description: str, **options: Any) -> tqdm:
    """Return a tqdm progress bar that shows only in a terminal, and is erased when it is done."""
    # For tqdm, `disable=None` means: disable the bar unless the output is a terminal.
    disable = None if log.isEnabledFor(logging.INFO) else True
    defaults = {"leave": False, "dynamic_ncols": True, "disable": disable, "delay": 0.3}
    return tqdm(desc=description, **{**defaults, **options})
