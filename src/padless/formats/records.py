"""JSON Lines and JSON arrays, with a record for each sentence."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.formats.guess import clues
from padless.formats.guess.choice import Columns
from padless.formats.reader import Reader, Request, Sentence, words

OBJECT = r"""\{\s*["'][^\n\t]*?["']\s*:"""
STRINGS = r'\[\s*"(?:[^"\\\n\t]|\\.)*"\s*[,\]]'
OPENING = re.compile(rf"\s*(?:(?:\[\s*){{0,2}}(?:{OBJECT}|{STRINGS})|\[{{4}}|\[\s*\]\s*$)")
SPACE = re.compile(r"[ \t\n]*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice in one object")
    return record


# Numbers stay as they are written.
DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str)


def json_format(head: str) -> str | None:
    """Whether `head` opens "json", "jsonl" or neither."""
    if not OPENING.match(head[:100_000]):
        return None
    first, _, rest = head.strip().partition("\n")
    if first.startswith("["):
        return "jsonl" if first.rstrip().endswith("]") and rest.lstrip()[:1] == "[" else "json"
    return "jsonl" if first.rstrip().endswith("}") or rest.startswith("{") else "json"


class RecordReader(Reader):
    """Reads JSON Lines. A record is an object of lists, or a list with an item for each token."""

    format = "jsonl"

    def __init__(self, request: Request, head: str) -> None:
        super().__init__(request)
        line, record = next(self.records(head, 1), (0, None))
        self.keys: list[Any] = []
        if line:  # an empty array has no first record
            self._choose_keys(self._fields(record, line), line)

    def _choose_keys(self, fields: dict[Any, Any], line: int) -> None:
        self.keys = list(fields)
        names = [key if isinstance(key, str) else "" for key in fields]
        cells = [_as_column(value) for value in fields.values()]
        lists = [name if isinstance(fields.get(name), list) else "" for name in names]
        # Real lists come first: "text" often holds the untokenised sentence beside them.
        token = clues.find_name(lists, clues.TOKEN_NAMES)
        columns = Columns(self.request, line, names, cells)
        if self.options.token_column or (token is None and any(cells)):
            token = columns.token()
        if token is None or (isinstance(fields[self.keys[token]], str) and not cells[token]):
            cause = 'no list of tokens; a record is a sentence: {"tokens": ["Hi"], "tags": ["O"]}'
            raise self.request.error(line, f"{cause}. token_column= names another key")
        unfit = [c for c, column in enumerate(cells) if len(column) != len(cells[token])]
        ignored = [c for c in unfit if not clues.is_named(lists[c], clues.TAG_NAMES)]
        ignored += [c for c, value in enumerate(fields.values()) if _holds_spans(value)]
        self.adopt(columns.choose(token, ignored))
        self.token = token
        if isinstance(fields[self.keys[token]], str):
            self.notices.append(f"{names[token]!r} is a string, so it is split at spaces")

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        for number, content in enumerate(text.split("\n"), line):
            if content := content.strip(" \t"):
                record, end = self.decode(content, 0, number)
                if end < len(content):
                    raise self.request.error(number, "not valid JSON: text follows the record")
                yield number, record

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tag = self.tag_index if self.request.tagged else None
        for number, record in self.records(text, line):
            fields = self._fields(record, number)
            if 0 in fields and len(fields) != len(self.keys):
                raise self.request.error(number, "the items differ in length from those above")
            tokens = self._strings(fields, self.keys[self.token], number)
            tags = None if tag is None else self._strings(fields, self.keys[tag], number)
            yield self.sentence(tokens, tags, [number])

    def decode(self, text: str, start: int, line: int) -> tuple[Any, int]:
        """The record at `start`, which is on `line`, and where it ends."""
        try:
            record, end = DECODER.raw_decode(text, start)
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
        limit = self.options.max_json_depth
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > limit and _depth(record) > limit:
            raise self._too_deep(line)
        return record, end

    def _too_deep(self, line: int) -> DataError:
        return self.request.past_limit(line, "JSON is nested deeper", "max_json_depth")

    def _check_length(self, length: int, line: int) -> None:
        if length > self.options.max_line_length:
            raise self.request.past_limit(line, "a record is longer", "max_line_length")

    def _fields(self, record: Any, line: int) -> dict[Any, Any]:
        """Any kind of record as a mapping from a key or a position to a list."""
        if isinstance(record, dict):
            return record
        if isinstance(record, list):
            if all(isinstance(item, str) for item in record):
                return {0: record}
            if all(isinstance(item, dict) for item in record):
                return {key: [item.get(key) for item in record] for key in record[0]}
            if _are_pairs(record):
                return dict(enumerate(map(list, zip(*record, strict=True))))
        cause = "a sentence must be an object of lists, or a list of [token, tag] pairs"
        raise self.request.error(line, f"{cause}, not {brief(record)}")

    def _strings(self, fields: dict[Any, Any], key: Any, line: int) -> list[str]:
        if key not in fields:
            raise self.request.error(line, f"this record lacks {key!r}, which the first one has")
        value = fields[key]
        if isinstance(value, str):
            value = words(value)
        with suppress(TypeError, UnicodeEncodeError):
            if isinstance(value, list):
                "".join(value).encode()  # fails for null, lists, and escapes of half a character
                return value
        raise self.request.error(line, f"{key!r} must be a list of strings, not {brief(value)}")


class ArrayReader(RecordReader):
    """Reads one array of records, or records spread over lines, without loading them all."""

    format = "json"

    def __init__(self, request: Request, head: str) -> None:
        self.bracketed = head.lstrip().startswith("[")
        super().__init__(request, head)

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        return ((number, record) for number, record, _ in self._walk(text, line))

    def split(self, text: str, line: int) -> tuple[str, str]:
        """Close the array after a record and open it again, so that both parts are valid JSON."""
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
        if len(text.lstrip("[ \t\n")) > 2 * self.options.max_line_length + 100:
            list(self.parse(text, line))  # refuses a broken or endless record
        return "", text

    def _walk(self, text: str, line: int) -> Iterator[tuple[int, Any, int]]:
        """Each record with its line and its end."""
        at, counted = _skip_space(text, 0), 0
        if self.bracketed:
            at = _skip_space(text, at + 1)
        more = text[at : at + 1] != ("]" if self.bracketed else "")
        while more:
            line, counted = line + text.count("\n", counted, at), at
            record, end = self.decode(text, at, line)
            yield line, record, end
            at = _skip_space(text, end)
            more = text.startswith(",", at) if self.bracketed else at < len(text)
            if more and self.bracketed:
                at = _skip_space(text, at + 1)
        if self.bracketed and text[at:].rstrip(" \t\n") != "]":
            line += text.count("\n", counted, at)
            cause = "not valid JSON: expected a comma, or one ] and then the end of the file"
            raise self.request.error(line, cause)


def _are_pairs(items: list[Any]) -> bool:
    """Whether there is a list for each token, rather than one of tokens and one of tags."""
    if not all(isinstance(item, list) and len(item) == len(items[0]) > 0 for item in items):
        return False
    return len(items) != 2 or not all(clues.is_known_tag(str(value)) for value in items[1])


def _holds_spans(value: Any) -> bool:
    """Such as the `entities` that stand beside the tags in the output of `padless predict`."""
    return isinstance(value, list) and all(isinstance(item, dict | list) for item in value)


def _as_column(value: Any) -> list[str]:
    """A field as a column. A string without spaces is an id or a title, not a sentence."""
    if isinstance(value, str):
        return words(value) if " " in value else []
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _skip_space(text: str, at: int) -> int:
    space = SPACE.match(text, at)
    return space.end() if space else at


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth
