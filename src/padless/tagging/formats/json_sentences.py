"""JSON Lines and JSON arrays, with a record for each sentence."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, starmap
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.column_choice import ColumnChooser
from padless.tagging.formats.json_records import JsonRecords
from padless.tagging.formats.reader import (
    Reader,
    ReadRequest,
    Sentence,
    document_id_for,
    split_words,
)

PREDICTED = {"tokens", "tags", "scores", "entities", "offsets", "sentences"}


class JsonSentenceReader(Reader):
    """A record is an object of lists, or a list with an item for each token."""

    def __init__(self, request: ReadRequest, json: JsonRecords, head: str) -> None:
        super().__init__(request)
        self.json, self.format = json, json.form
        records = json.records(head, 1)
        first: tuple[int, Any] = next(records, (0, None))
        with suppress(DataError, StopIteration):  # the head may end inside a record
            while is_prediction(first[1]) and not first[1]["tokens"]:  # an empty text's
                first = next(records)
        line, record = first
        self.keys: list[Any] = []
        self.document: str | None = None  # the key of a document's id
        if line:  # an empty array has no first record
            self._choose_keys(self._fields(record, line), line)

    def _choose_keys(self, fields: dict[Any, Any], line: int) -> None:
        self.keys = list(fields)
        names = [key if isinstance(key, str) else "" for key in fields]
        cells = [_as_column(value) for value in fields.values()]
        lists = [name if isinstance(fields.get(name), list) else "" for name in names]
        # Real lists come first: "text" often holds the untokenised sentence beside them.
        token = heuristics.find_name(lists, heuristics.TOKEN_NAMES)
        columns = ColumnChooser(self.request, line, names, cells)
        if self.options.token_column or (token is None and any(cells)):
            token = columns.token()
        if token is None or (isinstance(fields[self.keys[token]], str) and not cells[token]):
            cause = (
                'no list of tokens. A record is a sentence, {"tokens": ["Hi"], "tags": ["O"]}, or '
                'a text with spans, {"text": "Oslo", "label": [[0, 4, "LOC"]]}'
            )
            advice = ". token_column= names another key" * any(cells)
            raise self.request.error(line, cause + advice)
        unfit = [c for c, column in enumerate(cells) if len(column) != len(cells[token])]
        ignored = [c for c in unfit if not heuristics.is_named(lists[c], heuristics.TAG_NAMES)]
        ignored += [c for c, value in enumerate(fields.values()) if _holds_spans(value)]
        self.adopt(columns.choose(token, ignored))
        self.token = token
        if (document := columns.document(token, self.tag_index)) is not None:
            self.document = names[document]
        if isinstance(fields[self.keys[token]], str):
            self.notices.append(f"{names[token]!r} is a string, so it is split at spaces")

    def split(self, text: str, line: int) -> tuple[str, str]:
        return self.json.split(text, line)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tag = self.tag_index if self.request.tagged else None
        for number, record in self.json.records(text, line):
            fields = self._fields(record, number)
            if 0 in fields and len(fields) != len(self.keys):
                raise self.request.error(number, "the items differ in length from those above")
            tokens = self._strings(fields, self.keys[self.token], number)
            tags = None if tag is None else self._strings(fields, self.keys[tag], number)
            parts, document = [slice(None)], fields.get(self.document)
            if is_prediction(record):
                parts, document = _ranges(record, len(tokens)), document or document_id_for(tokens)
            for part in parts:
                yield self.sentence(
                    tokens[part], tags and tags[part], [number], document and str(document)
                )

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
            value = split_words(value)
        with suppress(TypeError, UnicodeEncodeError):
            if isinstance(value, list):
                "".join(value).encode()  # fails for null, lists, and escapes of half a character
                return value
        raise self.request.error(line, f"{key!r} must be a list of strings, not {brief(value)}")


def is_prediction(record: Any) -> bool:
    """Whether this is a document as `padless predict` writes it."""
    return isinstance(record, dict) and record.keys() >= PREDICTED


def _ranges(document: dict[str, Any], tokens: int) -> list[slice]:
    """Its sentences or, if they no longer fit its tokens, all as one."""
    with suppress(TypeError, ValueError):
        bounds = [*(int(start) for start, _ in document["sentences"]), tokens]
        if bounds[0] == 0 and bounds == sorted(set(bounds)) and len(document["tags"]) == tokens:
            return list(starmap(slice, pairwise(bounds)))
    return [slice(None)]


def _are_pairs(items: list[Any]) -> bool:
    """Whether there is a list for each token, rather than one of tokens and one of tags."""
    if not all(isinstance(item, list) and len(item) == len(items[0]) > 0 for item in items):
        return False
    return len(items) != 2 or not all(heuristics.is_known_tag(str(value)) for value in items[1])


def _holds_spans(value: Any) -> bool:
    """Such as the `entities` that stand beside the tags in the output of `padless predict`."""
    return isinstance(value, list) and all(isinstance(item, dict | list) for item in value)


def _as_column(value: Any) -> list[str]:
    """A field as a column. A string without spaces is an id or a title, not a sentence."""
    if isinstance(value, str):
        return split_words(value) if " " in value else []
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
