"""JSON Lines and JSON arrays, with a record for each sentence."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from reprlib import repr as brief
from typing import Any

from padless.data.readers import clues
from padless.data.readers.choice import Columns
from padless.data.readers.reader import Reader, Request, Sentence, words
from padless.errors import DataError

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
        if not line:
            self.token = self.tag = None  # an empty array
            return
        fields = self._fields(record, line)
        self.keys = list(fields)
        cells = [_sample(value) for value in fields.values()]
        names = [
            key if isinstance(key, str) and (cells[c] or key in _named(request)) else ""
            for c, key in enumerate(self.keys)
        ]
        if not any(cells) and not any(names):
            cause = "no list of tokens in this record; each needs one, as in "
            raise request.error(line, cause + '{"tokens": ["Hi"], "tags": ["O"]}')
        # Real lists come first: "text" often holds the untokenised sentence beside them.
        lists = [name if isinstance(fields.get(name), list) else "" for name in names]
        token = clues.find_name(lists, clues.TOKEN_NAMES)
        columns = Columns(request, line, names, cells)
        if token is None or self.options.token_column is not None:
            token = columns.token()
        unfit = [c for c in range(len(cells)) if len(cells[c]) != len(cells[token])]
        unfit = [c for c in unfit if clues.find_name([lists[c]], clues.TAG_NAMES) is None]
        tag = columns.tag(token, self, ignored=unfit)
        self.token, self.tag = self.keys[token], None if tag is None else self.keys[tag]
        if isinstance(fields[self.token], str):
            self.notices.append(f"{self.token!r} is a string, so it is split at spaces")

    def records(self, text: str, line: int) -> Iterator[tuple[int, Any]]:
        for number, content in enumerate(text.split("\n"), line):
            if content := content.strip(" \t"):
                record, end = self.decode(content, 0, number)
                if end < len(content):
                    raise self.request.error(number, "not valid JSON: text follows the record")
                yield number, record

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for number, record in self.records(text, line):
            fields = self._fields(record, number)
            tokens = self._strings(fields, self.token, "token_column", number)
            tags = (
                None if self.tag is None else self._strings(fields, self.tag, "tag_column", number)
            )
            yield self.sentence(tokens, tags, [number])

    def decode(self, text: str, start: int, line: int) -> tuple[Any, int]:
        """The record at `start`, which is on `line`, and where it ends."""
        too_deep = self.request.past_limit(line, "JSON is nested deeper", "max_json_depth")
        try:
            record, end = DECODER.raw_decode(text, start)
        except RecursionError:
            raise too_deep from None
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
            raise too_deep
        return record, end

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
            if all(isinstance(item, list) and len(item) == len(record[0]) for item in record):
                return dict(enumerate(map(list, zip(*record, strict=True))))
        cause = "a sentence must be an object of lists, or a list of [token, tag] pairs"
        raise self.request.error(line, f"{cause}, not {brief(record)}")

    def _strings(self, fields: dict[Any, Any], key: Any, option: str, line: int) -> list[str]:
        if key not in fields:
            cause = f"this record lacks {key!r}, which the first one has; see {option}="
            raise self.request.error(line, cause)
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
        if end:
            return (
                (text[:end] + "]", "[" + text[end + 1 :])
                if self.bracketed
                else (text[:end], text[end:])
            )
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


def _named(request: Request) -> tuple[int | str | None, ...]:
    return request.options.token_column, request.options.tag_column


def _sample(value: Any) -> list[str]:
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
