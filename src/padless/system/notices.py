"""What the user should know, though the work goes on. It all goes to standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("padless")


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(f"note: {record.getMessage()}", file=sys.stderr)


def show_notices(show: bool = True) -> None:
    """For commands. A program that imports padless sets up the `padless` logger as it likes."""
    log.handlers = [_AboveTheBar()]
    log.propagate = False
    log.setLevel(logging.INFO if show else logging.ERROR)


def progress_bar(description: str, **options: Any) -> tqdm:
    """A bar that shows in a terminal only, and is gone when the work is done."""
    disable = None if log.isEnabledFor(logging.INFO) else True
    defaults = {"leave": False, "dynamic_ncols": True, "disable": disable, "delay": 0.3}
    return tqdm(desc=description, **{**defaults, **options})
