"""Several tag columns, and feature columns: a reader for each, which share the parsed rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, starmap, tee, zip_longest
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.options import LEAK, Column
from padless.tagging.formats.reader import Reader, ReadRequest, RowReader, Sentence
from padless.tagging.formats.spans.document import DocumentReader

Detect = Callable[[ReadRequest], Reader]


class MultiColumnReader(Reader):
    """The first tag column's reader leads. To the others, their column is the tags."""

    def __init__(self, request: ReadRequest, detect: Detect) -> None:
        super().__init__(request)
        self.first, self.others = self._detect(detect)
        self._check()

        self.format, self.tag_index = self.first.format, self.first.tag_index
        self.skipped_lines, self.notices = self.first.skipped_lines, self.first.notices
        self.details = {**self.first.details}
        for name, other in self.others.items():
            kind = "feature column" if name in self.options.feature_names else "tag column"
            label = other.details["tag column"]
            self.details[kind] = ", ".join(filter(None, [self.details.get(kind), label]))
            rest = (each for each in self.details["other columns"].split(", ") if each != label)
            self.details["other columns"] = ", ".join(rest) or "none"

    def _detect(self, detect: Detect) -> tuple[Reader, dict[str, Reader]]:
        def asking_for(column: Column | None, **changes: Any) -> ReadRequest:
            options = replace(self.options, tag_column=column, feature_columns=None, **changes)
            named, texts = (*self.options.tag_columns, *features), self.request.texts
            return replace(self.request, options=options, named=named, texts=texts and not features)

        features = self.options.feature_columns or ()
        tags = self.options.tag_columns[1:] if self.request.tagged else ()
        first, others = detect(asking_for(self.request.tag_column)), {}
        for column in (*tags, *features):
            if isinstance(first, DocumentReader) or first.reads_for_itself:
                raise self._lacking(str(column), None, "this form has no further columns")
            try:
                request = replace(asking_for(column, tag_names=None), tagged=True, is_further=True)
                others[str(column)] = detect(request)
            except DataError as error:
                is_text = first.format == "lines" or "no tags" in error.cause
                cause = "this file has no such column" if is_text else error.cause
                raise self._lacking(str(column), error.line, cause) from None
        return first, others

    def _check(self) -> None:
        for name, other in self.others.items():
            if (type(other), other.format) != (type(self.first), self.first.format):
                advice = f"it is read as {self.first.format}; if that is wrong, set input_format="
                raise self._lacking(name, None, advice)
            if other.tag_index is None:
                raise self._lacking(name, None, "it has no sentences")
        readers = {str(self.request.tag_column or "the tags"): self.first} | self.others
        for (a, one), (b, other) in combinations(readers.items(), 2):
            is_input = [name in self.options.feature_names for name in (a, b)]
            if one.tag_index != other.tag_index or (one is self.first and not one.request.tagged):
                continue
            if is_input == [False, True] and (one.key == other.key or not (one.key and other.key)):
                advice = "" if self.request.tag_column else "; tag_column= chooses other tags"
                raise self.request.error(None, f"feature_columns names {b}, {LEAK}{advice}")
            if one.key == other.key:
                raise self.request.error(None, f"{a} and {b} are the same column")

    def _lacking(self, name: str, line: int | None, cause: str) -> DataError:
        if name in self.options.feature_names:
            cause = cause.replace("tag_column", "feature_columns")
            cause = re.sub("has no tag$", "has no value; write _ for none", cause)
            return self.request.error(line, f"the column {name} is needed as an input: {cause}")
        return self.request.error(line, f"the tag column {name} can't be read: {cause}")

    def fresh(self) -> Reader:
        reader: Any = super().fresh()
        reader.first = self.first.fresh()
        reader.others = {name: other.fresh() for name, other in self.others.items()}
        return reader

    def split(self, text: str, line: int) -> tuple[str, str]:
        return self.first.split(text, line)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        names = self.options.column_names[:1] if self.request.tagged else []
        readers: list[Any] = [self.first, *self.others.values()]
        if isinstance(self.first, RowReader):
            copies = tee(self.first.row_groups(text, line), len(readers))
            first, *further = map(starmap, (reader.sentence_of for reader in readers), copies)
        else:  # A sentence is one line or record, which each reader takes its own part of.
            first, *further = (reader.parse(text, line) for reader in readers)
        for sentence, *others in zip_longest(first, *map(self._column, self.others, further)):
            if not sentence or any(
                not other or other.tokens != sentence.tokens for other in others
            ):
                cause = "the columns disagree on this sentence's tokens; set token_column="
                raise self.request.error(next(filter(None, [sentence, *others])).line, cause)
            sentence.columns = dict.fromkeys(names, sentence.tags)
            sentence.columns |= {name: s.tags for name, s in zip(self.others, others, strict=True)}
            yield sentence

    def _column(self, name: str, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        try:
            yield from sentences
        except DataError as error:
            raise self._lacking(name, error.line, error.cause) from None
