"""`key=value` arguments for the commands that need no Hydra. A value is taken as it is typed."""

import difflib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from padless.errors import ConfigError
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import File, files_of

READER_KEYS = [field.name for field in fields(ReadOptions)]
READER_HELP = """
To override what is detected (see docs/formats.md):
  input_format= token_column= tag_column= sentence_column= separator= header= encoding=
  tag_names=[O,B-PER,...] max_line_length= max_token_length= max_sentence_length= max_json_depth=
  offset_unit=characters|utf-16 tag_column=[upos,xpos] feature_columns=[pos]
To say how raw text is split (see docs/tagging.md):
  language=de tokenizer=treebank|whitespace|characters|spacy:LANG line_breaks=auto|space|sentence"""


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

    def paths(self, key: str) -> list[Path]:
        """One path, or several as in `[a,b]`."""
        value = self[key]
        is_list = value[0] + value[-1] == "[]" and not os.path.lexists(value)
        items = [item.strip(" '\"") for item in value[1:-1].split(",")] if is_list else [value]
        return [Path(item).expanduser() for item in items]

    def files(self, key: str) -> list[File]:
        """With `tags_file`, if that is given."""
        return files_of(self.paths(key), self.paths("tags_file") if "tags_file" in self else None)

    def count(self, key: str) -> int:
        if not self[key].isdecimal() or int(self[key]) == 0:
            raise ConfigError(f"{key} must be a whole number above 0, not {self[key]!r}")
        return int(self[key])

    def flag(self, key: str) -> bool:
        if self.get(key, "false").lower() not in ("true", "false"):
            raise ConfigError(f"{key} must be true or false, not {self[key]!r}")
        return self.get(key, "").lower() == "true"

    def output(self, *inputs: str) -> Path | None:
        """Where to write, if not to standard output. It mustn't be one of the `inputs`."""
        if self.get("output", "-") == "-":
            return None
        output = self.path("output")
        for key in (key for key in inputs if key in self):
            parts = (part for file in files_of(self.paths(key)) for part in file.parts)
            if output.exists() and any(part.exists() and output.samefile(part) for part in parts):
                raise ConfigError(f"output is the same file as {key}, which it would overwrite")
        if output.exists() and not output.is_file():
            raise ConfigError(f"output={output} is not a file. For standard output, leave it out.")
        if output.exists() and not os.access(output, os.W_OK):  # a rename wouldn't ask
            raise ConfigError(f"output={output} is read-only")
        return output

    def reader_options(self) -> dict[str, Any]:
        return {key: self.typed(key) for key in READER_KEYS if key in self}

    def typed(self, key: str) -> Any:
        if key == "header":
            return self.flag(key)
        may_be_list = key.endswith(("tag_column", "feature_columns")) and self[key][0] == "["
        if key == "tag_names" or may_be_list:
            with suppress(ValueError):
                if self[key].startswith('["'):
                    return json.loads(self[key])
            return [name.strip(" '") for name in self[key].strip("[]").split(",")]
        return self.count(key) if key.startswith("max_") else self[key]
