"""Parsing `key=value` arguments, for the commands that don't use Hydra."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from padless.errors import ConfigError


class Arguments(dict[str, str]):
    """A command's `key=value` arguments, as a dict of the strings that the user typed.

    `keys` are the allowed keys. With `--help`, or with no arguments, it prints `usage` and exits.
    Looking up a key that the user didn't give raises a `ConfigError`.
    """

    def __init__(self, arguments: list[str], keys: Iterable[str], usage: str) -> None:
        if not arguments or "-h" in arguments or "--help" in arguments:
            print(usage.strip())
            raise SystemExit(0 if arguments else 2)
        keys = list(keys)
        for argument in arguments:
            key, equals, value = argument.partition("=")
            if not equals or not value:
                raise ConfigError(f"expected key=value, not {argument!r}. Try --help.")
            if key not in keys:
                similar = difflib.get_close_matches(key.lstrip("-"), keys)
                hint = f"Did you mean {similar[0]}?" if similar else "Try --help."
                raise ConfigError(f"unknown key {key}. {hint}")
            # Hydra needs quotes around some values of `padless train`, so accept quotes here too.
            is_quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "'\""
            self[key] = value[1:-1] if is_quoted else value

    def __missing__(self, key: str) -> str:
        raise ConfigError(f"{key}= is required. Try --help.")

    def path(self, key: str) -> Path:
        """Return a required argument as a path, with `~` expanded."""
        return Path(self[key]).expanduser()

    def count(self, key: str) -> int:
        """Return a required argument as a positive integer."""
        if not self[key].isdecimal() or int(self[key]) == 0:
            raise ConfigError(f"{key} must be a whole number above 0, not {self[key]!r}")
        return int(self[key])

    def flag(self, key: str) -> bool:
        """Return a `true` or `false` argument as a bool. The default is False."""
        value = self.get(key, "false").lower()
        if value not in ("true", "false"):
            raise ConfigError(f"{key} must be true or false, not {self[key]!r}")
        return value == "true"
