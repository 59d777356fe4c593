"""Exceptions for mistakes that a user can fix.

The command line prints a `PadlessError` as one message, with no traceback.
"""

from pathlib import Path


class PadlessError(Exception):
    """The base class of `ConfigError`, `DataError` and `ModelError`. Catch it to handle them all.

    Example:
        >>> import padless
        >>> try:
        ...     raise padless.ConfigError("seed must be an integer")
        ... except padless.PadlessError as error:
        ...     print(f"error: {error}")
        error: seed must be an integer
    """


class ConfigError(PadlessError):
    """Raised when a config key or an argument has a value that can't be used.

    Example:
        >>> from padless.strategies import Pack
        >>> Pack(kernel="fast")
        Traceback (most recent call last):
        padless.errors.ConfigError: strategy.kernel must be auto or torch, not 'fast'
    """


class ModelError(PadlessError):
    """Raised when a saved model or a checkpoint is missing, damaged or incompatible.

    Example:
        >>> import padless
        >>> raise padless.ModelError("last.ckpt is damaged")
        Traceback (most recent call last):
        padless.errors.ModelError: last.ckpt is damaged
    """


class DataError(PadlessError):
    """Raised when input data can't be read or is malformed. The arguments become attributes.

    Args:
        path: The file, or a name such as `train` for data in memory.
        line: The line number, from 1, or None if no single line is at fault.
        cause: What is wrong.

    Example:
        >>> import padless
        >>> error = padless.DataError("train.tsv", 3, "the tag is missing")
        >>> print(error)
        train.tsv, line 3: the tag is missing
        >>> error.line
        3
    """

    def __init__(self, path: str | Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)  # Unpickling calls __init__ with these arguments.
        self.path = Path(path)
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        location = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{location}: {self.cause}"


class Stopped(SystemExit):
    """Raised when a signal, such as Ctrl-C or SIGTERM, stops a run.

    It extends `SystemExit` so that the remaining jobs of a sweep don't start.
    """

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)  # The shell's exit status for a signal.
        self.status = 128 + signal_number
