"""The arguments of the commands that read tagged files."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from padless.commands.arguments import Arguments
from padless.errors import ConfigError
from padless.tagging.formats.files import InputFile, files_of
from padless.tagging.formats.options import READER_KEYS

READER_HELP = """
To override what is detected (see docs/formats.md):
  input_format= token_column= tag_column= sentence_column= separator= header= encoding=
  tag_names=[O,B-PER,...] max_line_length= max_token_length= max_sentence_length= max_json_depth=
  offset_unit=characters|utf-16 tag_column=[upos,xpos] feature_columns=[pos]
To say how raw text is split (see docs/tagging.md):
  language=de tokenizer=treebank|whitespace|characters|spacy:LANG line_breaks=auto|space|sentence"""


class FileArguments(Arguments):
    def paths(self, key: str) -> list[Path]:
        """One path, or several as in `[a,b]`."""
        value = self[key]
        is_list = value[0] + value[-1] == "[]" and not os.path.lexists(value)
        items = [item.strip(" '\"") for item in value[1:-1].split(",")] if is_list else [value]
        return [Path(item).expanduser() for item in items]

    def files(self, key: str) -> list[InputFile]:
        """With `tags_file`, if that is given."""
        return files_of(self.paths(key), self.paths("tags_file") if "tags_file" in self else None)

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
