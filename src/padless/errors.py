"""Mistakes a user can fix. The command line prints these as one message, with no traceback."""

from pathlib import Path


class PadlessError(Exception):
    """The base of every error that names its own cause."""


class ConfigError(PadlessError):
    """A config key or an argument has a value that can't be used."""


class ModelError(PadlessError):
    """A saved model or checkpoint can't be opened."""


class DataError(PadlessError):
    """A file can't be read. `line` counts from 1, and is None if no one line is at fault."""

    def __init__(self, path: str | Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)  # all three, so that it survives pickling
        self.path = Path(path)
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.cause}"


class Stopped(SystemExit):
    """A signal ended a run. As a `SystemExit`, it ends the rest of a sweep too."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)
        self.status = 128 + signal_number
