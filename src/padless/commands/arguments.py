"""`key=value` arguments for the commands that need no Hydra. A value is taken as it is typed."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from padless.errors import ConfigError


class Arguments(dict[str, str]):
    def __init__(self, arguments: list[str], keys: Iterable[str], usage: str) -> None:
        if not arguments or {"-h", "--help"} & {*arguments}:
            print(usage.strip())
            raise SystemExit(0 if arguments else 2)
        keys = list(keys)
        for argument in arguments:
            key, equals, value = argument.partition("=")
            if not equals or not value:
                raise ConfigError(f"expected key=value, not {argument!r}. Try --help.")
            if key not in keys:
                close = difflib.get_close_matches(key.lstrip("-"), keys)
                hint = f"Did you mean {close[0]}?" if close else "Try --help."
                raise ConfigError(f"unknown key {key}. {hint}")
            # Quotes that were meant for Hydra, as `train` may need them, do no harm here.
            quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "'\""
            self[key] = value[1:-1] if quoted else value

    def __missing__(self, key: str) -> str:
        raise ConfigError(f"{key}= is required. Try --help.")

    def path(self, key: str) -> Path:
        return Path(self[key]).expanduser()

    def count(self, key: str) -> int:
        if not self[key].isdecimal() or int(self[key]) == 0:
            raise ConfigError(f"{key} must be a whole number above 0, not {self[key]!r}")
        return int(self[key])

    def flag(self, key: str) -> bool:
        if self.get(key, "false").lower() not in ("true", "false"):
            raise ConfigError(f"{key} must be true or false, not {self[key]!r}")
        return self.get(key, "").lower() == "true"
