"""Validation of input that is passed as Python objects rather than as a file."""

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
from padless.system.plural import counted
from padless.tagging.formats.options import ReadOptions
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence
from padless.tagging.formats.tagged import Tagged

# The suffix of the file in which a run folder keeps a copy of in-memory sentences.
SAVED_SENTENCES_SUFFIX = ".sentences.jsonl"


class InMemorySource(Reader):
    """Puts in-memory sentences through the same checks as the sentences of a file.

    Errors show `name` in place of a file's path. With `tagged=False`, tags are optional.
    """

    format = "memory"

    def __init__(self, name: str, options: ReadOptions, tagged: bool = True) -> None:
        super().__init__(ReadRequest(Path(name), options, tagged))
        self._column_names: list[str] | None = None  # set by the first sentence

    def sentences(self, items: Iterable[Any]) -> Iterator[Sentence]:
        """Yield a validated sentence for each item: a `Sentence` or a (tokens, tags) pair."""
        for index, item in enumerate(items):
            try:
                yield self._to_sentence(item, index + 1)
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

    def _to_sentence(self, item: Any, number: int) -> Sentence:
        if not isinstance(item, Sentence):
            tokens, tags = self._tokens_and_tags(_as_list(item))
            return self._add_columns(self.sentence(tokens, tags, [number]), {})
        columns = item.columns or {}
        if not isinstance(columns, Mapping):
            raise self.request.error(None, "columns must be a dict of lists")
        # Column names are matched without regard to case, and take the options' spelling.
        spelling = {str(name).casefold(): str(name) for name in self.options.tag_columns}
        spelling |= {name.casefold(): name for name in self.options.feature_names}
        columns = {spelling.get(str(name).casefold(), str(name)): columns[name] for name in columns}
        first_column = columns.get(str(self.request.tag_column), item.tags)
        document = None if item.document is None else str(item.document)
        tokens, tags = self._tokens_and_tags([item.tokens, first_column])
        return self._add_columns(self.sentence(tokens, tags, [number], document), columns)

    def _add_columns(self, sentence: Sentence, columns: Mapping[str, Any]) -> Sentence:
        """Validate `columns` and add them to `sentence`.

        Every sentence must have the columns that the options name, and those of the first sentence.
        """
        tag_columns = self.options.column_names if sentence.tags else []
        if self._column_names is None:
            names = [*tag_columns, *self.options.feature_names, *columns]
            self._column_names = list(dict.fromkeys(names))
        for name in self._column_names:
            if name not in columns:
                cause = f"it lacks the column {name}. Give Sentence(..., columns={{{name!r}: ...}})"
                raise self.request.error(None, cause)
            try:
                tokens, values = self._tokens_and_tags([sentence.tokens, columns[name]])
                values = self._column_validator.sentence(tokens, values, [1]).tags
            except DataError as error:
                raise self.request.error(None, f"in the column {name}, {error.cause}") from None
            sentence.columns = (sentence.columns or {}) | {name: values or []}
        if unexpected := columns.keys() - self._column_names:
            cause = f"the sentences before it lack its column {min(unexpected)}"
            raise self.request.error(None, f"{cause}; all sentences need the same columns")
        return sentence

    @cached_property
    def _column_validator(self) -> Reader:
        """A reader for `Sentence.columns`. It has no `tag_names`, which apply only to `tags`."""
        return InMemorySource(str(self.request.path), replace(self.options, tag_names=None))

    def _tokens_and_tags(self, pair: list | None) -> tuple[list[str], list[str] | None]:
        """Return `[tokens, tags]` as two lists of strings. Integer tags are converted."""
        if pair and not self.request.tagged and isinstance(pair[0], str):
            pair = [pair, None]  # this is a bare list of tokens
        if pair is None or len(pair) != 2 or (tokens := _as_list(pair[0])) is None:
            raise self.request.error(None, "expected a list of tokens and a list of tags")
        tags = _as_list(pair[1])
        if tags is None and (self.request.tagged or pair[1] is not None):
            raise self.request.error(None, "it has no list of tags")
        invalid = [token for token in tokens if not isinstance(token, str)]
        invalid += [tag for tag in tags or () if not isinstance(tag, str | Integral)]
        if invalid:
            raise self.request.error(None, f"{invalid[0]!r} is not a string")
        return list(map(str, tokens)), None if tags is None else list(map(str, tags))


def as_json_records(sentences: Iterable[Sentence]) -> str:
    """Return the sentences as JSON Lines, without their empty fields."""
    lines = []
    for sentence in sentences:
        record = {key: getattr(sentence, key) for key in ("tokens", "tags", "columns", "document")}
        lines.append(json.dumps({key: value for key, value in record.items() if value}) + "\n")
    return "".join(lines)


def _as_list(value: Any) -> list | None:
    """Return an iterable as a list, or None for a string, a mapping, a set or a non-iterable."""
    is_ordered = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return list(value) if is_ordered else None


def to_untagged_sentences(
    sentences: Iterable[Any], features: Collection[str] = ()
) -> Iterator[Tagged]:
    """Validate a tagger's input, and yield a `Tagged` with no tags yet for each sentence.

    A sentence is a list of tokens, or a dict or an object with `tokens` and the `features` columns.
    """
    for index, item in enumerate(sentences):
        tokens = item.copy() if type(item) is list else _get_tokens(item)
        if tokens is None:
            advice = "; for raw text, use tag_text" if isinstance(item, str) else ""
            raise TypeError(f"sentences[{index}] is {brief(item)}, not a list of tokens{advice}")
        for position, token in enumerate(tokens):
            if not isinstance(token, str):
                raise TypeError(f"sentences[{index}][{position}] is {brief(token)}, not a string")
        sentence = Tagged(tokens)
        if features:
            sentence.features = {
                name: _get_feature(item, name, len(tokens), index) for name in features
            }
        yield sentence


def _get_feature(item: Any, name: str, num_tokens: int, index: int) -> list[str]:
    """Return the feature column `name` of a dict, a `Sentence` or another tagger's `Tagged`."""
    columns = item if isinstance(item, Mapping) else getattr(item, "columns", None) or {}
    column = next((columns[key] for key in columns if str(key).casefold() == name.casefold()), None)
    values = _as_list(column.tags if isinstance(column, Tagged) else column)
    if values is None:
        cause = f'the model needs the column {name}, as in {{"tokens": [...], "{name}": [...]}}'
    elif len(values) != num_tokens or not all(isinstance(v, str | Integral) for v in values):
        tokens = counted(num_tokens, "token")
        cause = f"{name} must have a string for each token ({tokens}), not {brief(values)}"
    else:
        return list(map(str, values))
    raise DataError(f"sentences[{index}]", None, cause)


def _get_tokens(item: Any) -> list | None:
    is_dict = isinstance(item, Mapping)
    return _as_list(item.get("tokens") if is_dict else getattr(item, "tokens", item))


def lines_of(text: str | Iterable[str]) -> Iterator[str]:
    """Yield the lines of `text`, adding missing line endings so that words don't run together."""
    # Iterating over a dict or a DataFrame would give its keys.
    if isinstance(text, Mapping) or hasattr(text, "columns"):
        raise TypeError(f"expected lines of text, not a {type(text).__name__}")
    lines = text.splitlines(keepends=True) if isinstance(text, str) else text
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"lines[{index}] is {brief(line)}, not a string")
        # `splitlines` turns a single line break of any kind into [""].
        has_line_ending = line[-1:].splitlines() == [""]
        yield line if has_line_ending else line + "\n"


def texts_of(texts: Iterable[Any]) -> Iterator[str]:
    """Validate several raw texts. A missing value (None, NaN or NA) becomes an empty text."""
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"expected several texts, not one {type(texts).__name__}")

    def validate(index: int, text: Any) -> str:
        if not isinstance(text, str) and repr(text) not in ("None", "nan", "<NA>"):
            raise TypeError(f"texts[{index}] is {brief(text)}, not a string")
        return text if isinstance(text, str) else ""

    return starmap(validate, enumerate(texts))
