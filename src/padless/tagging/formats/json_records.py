"""Streaming the records of a JSON Lines file or a JSON array, each with its line number."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.reader import ReadRequest

OBJECT_START = r"""\{\s*["'][^\n\t]*?["']\s*:"""  # matches `{"key":`
STRING_LIST_START = r'\[\s*"(?:[^"\\\n\t]|\\.)*"\s*[,\]]'  # matches `["word",`
EMPTY_LISTS = r"(?:\[\s*)?(?:\[\s*\][\s,]*)+"  # matches empty sentences at the start of a file
# Matches how a JSON file starts: an object or a list of strings inside at most two lists, perhaps
# after empty lists, or else `[[[[` or `[]`.
JSON_START = re.compile(
    rf"\s*(?:(?:{EMPTY_LISTS})?(?:\[\s*){{0,2}}(?:{OBJECT_START}|{STRING_LIST_START})"
    r"|\[{4}|\[\s*\]\s*$)"
)
SPACE = re.compile(r"[ \t\n]*")


def _dict_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. Raise for a repeated key, where `json` would silently keep the last."""
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key appears twice in one JSON object; remove or rename one of the two")
    return record


@dataclass(frozen=True)
class NumberLiteral:
    """A JSON number that Python would round or respell, such as `1.10`, `1e400` or `-0`."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _int_or_literal(text: str) -> int | NumberLiteral:
    # Python converts a very long integer slowly, or refuses to.
    return NumberLiteral(text) if text == "-0" or len(text) > 100 else int(text)


def _float_or_literal(text: str) -> float | NumberLiteral:
    return number if repr(number := float(text)) == text else NumberLiteral(text)


# The first decoder keeps numbers as strings, so that a token such as 1.50 keeps its spelling.
STRING_DECODER = json.JSONDecoder(
    object_pairs_hook=_dict_without_duplicates, parse_int=str, parse_float=str
)
NUMBER_DECODER = json.JSONDecoder(object_pairs_hook=_dict_without_duplicates)
# For the documents of `padless predict`, whose fields are copied to the output.
LOSSLESS_DECODER = json.JSONDecoder(
    object_pairs_hook=_dict_without_duplicates,
    parse_int=_int_or_literal,
    parse_float=_float_or_literal,
)
# Parsed JSON and predictions have no cycles, and checking for them takes time.
ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def to_json(value: Any) -> str:
    """Return `value` as one line of JSON, with each `NumberLiteral` spelled as it was read."""
    try:
        return ENCODER.encode(value)
    except TypeError:  # `json` has no way to write given text as a number.
        if isinstance(value, dict):
            return "{" + ", ".join(f"{to_json(k)}: {to_json(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(to_json, value)) + "]"
        if isinstance(value, NumberLiteral):
            return value.text
        raise


def json_format(head: str) -> str | None:
    """Return "json", "jsonl" or None (not JSON) for the file that starts with `head`."""
    if not JSON_START.match(head[:100_000]):
        return None
    first, _, rest = head.strip().partition("\n")
    if first.startswith("["):
        return "jsonl" if first.rstrip().endswith("]") and rest.lstrip()[:1] == "[" else "json"
    return "jsonl" if first.rstrip().endswith("}") or rest.startswith("{") else "json"


@dataclass(frozen=True)
class JsonRecords:
    """A parser that finds the records in chunks of a JSON or JSON Lines file."""

    request: ReadRequest
    # "jsonl" has one record per line. "json" is one array, or records that span several lines.
    file_format: str
    is_array: bool  # True if the file starts with `[`; ignored for "jsonl"
    numbers: bool = False  # True to parse numbers; False keeps them as strings, as written

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        """Yield (line number, record) for each record in `text`, which starts on `line`."""
        if self.file_format == "json":
            yield from ((number, record) for number, record, _ in self._scan(text, line))
            return
        for number, content in enumerate(text.split("\n"), line):
            if content := content.strip(" \t"):
                record, end = self._decode(content, 0, number)
                if end < len(content):
                    raise self.request.error(number, "not valid JSON: text follows the record")
                yield number, record

    def split(self, text: str, line: int) -> tuple[str, str]:
        """Split `text` into complete records and the rest.

        In an array, the comma at the split becomes `]` and `[`, so that each part is an array.
        """
        if self.file_format == "jsonl":
            end = text.rfind("\n") + 1
            return text[:end], text[end:]
        end = 0
        with suppress(DataError):  # usually raised because the last record is still incomplete
            for _, _, record_end in self._scan(text, line):
                following = _skip_space(text, record_end)
                if not self.is_array:
                    end = record_end
                elif re.match(r",\s*[{\[]", text[following : following + 1000]):
                    end = following
        if end and self.is_array:
            return text[:end] + "]", "[" + text[end + 1 :]
        if end:
            return text[:end], text[end:]
        if len(text.lstrip("[ \t\n")) > 2 * self.request.options.max_line_length + 100:
            # The first record is broken or too long. Raise its error before buffering any more.
            list(self.records(text, line))
        return "", text

    def _scan(self, text: str, line: int) -> Iterator[tuple[int, Any, int]]:
        """Yield (line number, record, end offset) for each record of the "json" format."""
        position = _skip_space(text, 0)
        counted_to = 0  # `line` includes the line breaks before this offset
        if self.is_array:
            position = _skip_space(text, position + 1)
        has_more = text[position : position + 1] != ("]" if self.is_array else "")
        while has_more:
            line += text.count("\n", counted_to, position)
            counted_to = position
            record, end = self._decode(text, position, line)
            yield line, record, end
            position = _skip_space(text, end)
            has_more = text.startswith(",", position) if self.is_array else position < len(text)
            if has_more and self.is_array:
                position = _skip_space(text, position + 1)
        if self.is_array and text[position:].rstrip(" \t\n") != "]":
            line += text.count("\n", counted_to, position)
            cause = "not valid JSON: expected a comma, or one ] and then the end of the file"
            raise self.request.error(line, cause)

    def _decode(self, text: str, start: int, line: int) -> tuple[Any, int]:
        """Return the record at offset `start`, which is on `line`, and the offset of its end."""
        decoder = STRING_DECODER
        if self.numbers:
            decoder = LOSSLESS_DECODER if self.request.allow_documents else NUMBER_DECODER
        try:
            record, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise self._too_deep(line) from None
        except json.JSONDecodeError as error:
            end = len(text) if error.msg.startswith("Unterminated") else error.pos
            self._check_length(end - start, line)
            line += text.count("\n", start, error.pos)
            cause = f"not valid JSON: {error.msg.removesuffix(' at')}"
            raise self.request.error(line, cause) from None
        except ValueError as error:
            raise self.request.error(line, str(error)) from None
        self._check_length(end - start, line)
        limit = self.request.options.max_json_depth
        # The number of brackets is a cheap upper bound on the depth.
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > limit and _depth(record) > limit:
            raise self._too_deep(line)
        return record, end

    def _too_deep(self, line: int) -> DataError:
        return self.request.limit_error(line, "JSON is nested deeper", "max_json_depth")

    def _check_length(self, length: int, line: int) -> None:
        if length > self.request.options.max_line_length:
            raise self.request.limit_error(line, "a record is longer", "max_line_length")


def _skip_space(text: str, position: int) -> int:
    """Return the offset of the first character from `position` on that is not whitespace."""
    space = SPACE.match(text, position)
    return space.end() if space else position


def _depth(value: Any) -> int:
    """Return how deeply lists and dicts are nested in `value`, without recursion."""
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth
