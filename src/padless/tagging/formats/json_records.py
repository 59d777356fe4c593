"""The records of JSON Lines or of a JSON array, one at a time, each with its line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.reader import ReadRequest

OBJECT = r"""\{\s*["'][^\n\t]*?["']\s*:"""
STRINGS = r'\[\s*"(?:[^"\\\n\t]|\\.)*"\s*[,\]]'
OPENING = re.compile(rf"\s*(?:(?:\[\s*){{0,2}}(?:{OBJECT}|{STRINGS})|\[{{4}}|\[\s*\]\s*$)")
SPACE = re.compile(r"[ \t\n]*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice in one object")
    return record


AS_WRITTEN = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str)
WITH_NUMBERS = json.JSONDecoder(object_pairs_hook=_object)


def json_format(head: str) -> str | None:
    """Whether `head` opens "json", "jsonl" or neither."""
    if not OPENING.match(head[:100_000]):
        return None
    first, _, rest = head.strip().partition("\n")
    if first.startswith("["):
        return "jsonl" if first.rstrip().endswith("]") and rest.lstrip()[:1] == "[" else "json"
    return "jsonl" if first.rstrip().endswith("}") or rest.startswith("{") else "json"


@dataclass(frozen=True)
class JsonRecords:
    """The `form` "json" is one array, or records spread over lines."""

    request: ReadRequest
    form: str
    bracketed: bool
    numbers: bool = False  # or else they stay strings, as they are written

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        if self.form == "json":
            yield from ((number, record) for number, record, _ in self._walk(text, line))
            return
        for number, content in enumerate(text.split("\n"), line):
            if content := content.strip(" \t"):
                record, end = self._decode(content, 0, number)
                if end < len(content):
                    raise self.request.error(number, "not valid JSON: text follows the record")
                yield number, record

    def split(self, text: str, line: int) -> tuple[str, str]:
        """Whole records, and the rest. An array is closed and opened again, so both are valid."""
        if self.form == "jsonl":
            end = text.rfind("\n") + 1
            return text[:end], text[end:]
        end = 0
        with suppress(DataError):  # usually a record that is still incomplete
            for _, _, after in self._walk(text, line):
                following = _skip_space(text, after)
                if not self.bracketed:
                    end = after
                elif re.match(r",\s*[{\[]", text[following : following + 1000]):
                    end = following
        if end and self.bracketed:
            return text[:end] + "]", "[" + text[end + 1 :]
        if end:
            return text[:end], text[end:]
        if len(text.lstrip("[ \t\n")) > 2 * self.request.options.max_line_length + 100:
            list(self.records(text, line))  # refuses a broken or endless record
        return "", text

    def _walk(self, text: str, line: int) -> Iterator[tuple[int, Any, int]]:
        """Each record with its line and its end."""
        at, counted = _skip_space(text, 0), 0
        if self.bracketed:
            at = _skip_space(text, at + 1)
        more = text[at : at + 1] != ("]" if self.bracketed else "")
        while more:
            line, counted = line + text.count("\n", counted, at), at
            record, end = self._decode(text, at, line)
            yield line, record, end
            at = _skip_space(text, end)
            more = text.startswith(",", at) if self.bracketed else at < len(text)
            if more and self.bracketed:
                at = _skip_space(text, at + 1)
        if self.bracketed and text[at:].rstrip(" \t\n") != "]":
            line += text.count("\n", counted, at)
            cause = "not valid JSON: expected a comma, or one ] and then the end of the file"
            raise self.request.error(line, cause)

    def _decode(self, text: str, start: int, line: int) -> tuple[Any, int]:
        """The record at `start`, which is on `line`, and where it ends."""
        try:
            record, end = (WITH_NUMBERS if self.numbers else AS_WRITTEN).raw_decode(text, start)
        except RecursionError:
            raise self._too_deep(line) from None
        except json.JSONDecodeError as error:
            end = len(text) if error.msg.startswith("Unterminated") else error.pos
            self._check_length(end - start, line)
            line += text.count("\n", start, error.pos)
            raise self.request.error(
                line, f"not valid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except ValueError as error:
            raise self.request.error(line, str(error)) from None
        self._check_length(end - start, line)
        limit = self.request.options.max_json_depth
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > limit and _depth(record) > limit:
            raise self._too_deep(line)
        return record, end

    def _too_deep(self, line: int) -> DataError:
        return self.request.past_limit(line, "JSON is nested deeper", "max_json_depth")

    def _check_length(self, length: int, line: int) -> None:
        if length > self.request.options.max_line_length:
            raise self.request.past_limit(line, "a record is longer", "max_line_length")


def _skip_space(text: str, at: int) -> int:
    space = SPACE.match(text, at)
    return space.end() if space else at


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth
