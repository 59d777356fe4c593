"""Sentences that a program holds. Tagged ones pass the same checks as those of a file."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from functools import cached_property
from itertools import starmap
from numbers import Integral
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.options import ReadOptions
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence
from padless.tagging.formats.tagged import Tagged

KEPT = ".sentences.jsonl"  # how the name ends of a run's copy of such sentences


class InMemorySource(Reader):
    """`name` stands in errors where a file's would. Unless `tagged`, tokens alone will do."""

    format = "memory"

    def __init__(self, name: str, options: ReadOptions, tagged: bool = True) -> None:
        super().__init__(ReadRequest(Path(name), options, tagged))
        self._names: list[str] | None = None  # of the columns

    def sentences(self, items: Iterable[Any]) -> Iterator[Sentence]:
        """Each item is a `Sentence`, or a pair of tokens and tags."""
        for index, item in enumerate(items):
            try:
                yield self._sentence(item, index + 1)
            except DataError as error:
                cause = f"sentence {index + 1} (index {index}): {error.cause}"
                raise self.request.error(None, cause) from None

    def parse(self, text: str, line: int = 1) -> Iterator[Sentence]:
        """Read back what `as_json_records` wrote."""
        try:
            records = [json.loads(row) for row in text.splitlines()]
            return self.sentences([Sentence(**record) for record in records])
        except (ValueError, LookupError, TypeError) as error:
            raise self.request.error(None, f"this file is damaged: {error}") from error

    def _sentence(self, item: Any, number: int) -> Sentence:
        if not isinstance(item, Sentence):
            sentence = self.sentence(*self._lists(_listed(item)), [number])
            return self._with_columns(sentence, {})
        if not isinstance(given := item.columns or {}, Mapping):
            raise self.request.error(None, "columns must be a dict of lists")
        spelled = {str(name).casefold(): str(name) for name in self.options.tag_columns}
        spelled |= {name.casefold(): name for name in self.options.feature_names}
        given = {spelled.get(str(name).casefold(), str(name)): given[name] for name in given}
        tags = given.get(str(self.request.tag_column), item.tags)
        document = None if item.document is None else str(item.document)
        sentence = self.sentence(*self._lists([item.tokens, tags]), [number], document)
        return self._with_columns(sentence, given)

    def _with_columns(self, sentence: Sentence, given: Mapping[str, Any]) -> Sentence:
        """Every sentence has those of the first, and those that the options name."""
        named = self.options.column_names if sentence.tags else []
        if self._names is None:
            self._names = list(dict.fromkeys([*named, *self.options.feature_names, *given]))
        for name in self._names:
            if name not in given:
                cause = f"it lacks the column {name}. Give Sentence(..., columns={{{name!r}: ...}})"
                raise self.request.error(None, cause)
            try:
                values = self._further.sentence(*self._lists([sentence.tokens, given[name]]), [1])
            except DataError as error:
                raise self.request.error(None, f"in the column {name}, {error.cause}") from None
            sentence.columns = (sentence.columns or {}) | {name: values.tags or []}
        if others := given.keys() - self._names:
            raise self.request.error(None, f"the sentences before it lack its column {min(others)}")
        return sentence

    @cached_property
    def _further(self) -> Reader:
        """`tag_names` are the first column's alone."""
        return InMemorySource(str(self.request.path), replace(self.options, tag_names=None))

    def _lists(self, parts: list | None) -> tuple[list[str], list[str] | None]:
        if parts and not self.request.tagged and isinstance(parts[0], str):
            parts = [parts, None]
        if parts is None or len(parts) != 2 or (tokens := _listed(parts[0])) is None:
            raise self.request.error(None, "expected a list of tokens and a list of tags")
        tags = _listed(parts[1])
        if tags is None and (self.request.tagged or parts[1] is not None):
            raise self.request.error(None, "it has no list of tags")
        odd = [token for token in tokens if not isinstance(token, str)]
        odd += [tag for tag in tags or () if not isinstance(tag, str | Integral)]
        if odd:
            raise self.request.error(None, f"{odd[0]!r} is not a string")
        return list(map(str, tokens)), None if tags is None else list(map(str, tags))


def as_json_records(sentences: Iterable[Sentence]) -> str:
    fields = ("tokens", "tags", "columns", "document")
    records = ({key: value for key in fields if (value := getattr(s, key))} for s in sentences)
    return "".join(json.dumps(record) + "\n" for record in records)


def _listed(value: Any) -> list | None:
    in_order = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return list(value) if in_order else None


def untagged(sentences: Iterable[Any], features: Collection[str] = ()) -> Iterator[Tagged]:
    """What a tagger is handed: lists of tokens, or things that have `tokens` and any features."""
    for index, item in enumerate(sentences):
        tokens = item.copy() if type(item) is list else _tokens_in(item)
        if tokens is None:
            advice = "; for raw text, use tag_text" if isinstance(item, str) else ""
            raise TypeError(f"sentences[{index}] is {brief(item)}, not a list of tokens{advice}")
        for position, token in enumerate(tokens):
            if not isinstance(token, str):
                raise TypeError(f"sentences[{index}][{position}] is {brief(token)}, not a string")
        sentence = Tagged(tokens)
        if features:
            sentence.features = {n: _feature_in(item, n, len(tokens), index) for n in features}
        yield sentence


def _feature_in(item: Any, name: str, length: int, index: int) -> list[str]:
    columns = item if isinstance(item, Mapping) else getattr(item, "columns", None) or {}
    column = next((columns[key] for key in columns if str(key).casefold() == name.casefold()), None)
    values = _listed(column.tags if isinstance(column, Tagged) else column)
    if values is None:
        cause = f'the model needs the column {name}, as in {{"tokens": [...], "{name}": [...]}}'
    elif len(values) != length or not all(isinstance(value, str | Integral) for value in values):
        cause = f"{name} must have a string for each of the {length} tokens, not {brief(values)}"
    else:
        return list(map(str, values))
    raise DataError(f"sentences[{index}]", None, cause)


def _tokens_in(item: Any) -> list | None:
    is_record = isinstance(item, Mapping)
    return _listed(item.get("tokens") if is_record else getattr(item, "tokens", item))


def lines_of(text: str | Iterable[str]) -> Iterator[str]:
    """Lines that each have a line end, or else two words would run together."""
    if isinstance(text, Mapping) or hasattr(text, "columns"):  # a loop would give its keys
        raise TypeError(f"expected lines of text, not a {type(text).__name__}")
    for index, line in enumerate(text.splitlines(True) if isinstance(text, str) else text):
        if not isinstance(line, str):
            raise TypeError(f"lines[{index}] is {brief(line)}, not a string")
        yield line if line[-1:].splitlines() == [""] else line + "\n"


def texts_of(texts: Iterable[Any]) -> Iterator[str]:
    """An empty cell is an empty text, though pandas makes it NaN and a database None."""
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"expected several texts, not one {type(texts).__name__}")

    def checked(index: int, text: Any) -> str:
        if not isinstance(text, str) and repr(text) not in ("None", "nan", "<NA>"):
            raise TypeError(f"texts[{index}] is {brief(text)}, not a string")
        return text if isinstance(text, str) else ""

    return starmap(checked, enumerate(texts))
