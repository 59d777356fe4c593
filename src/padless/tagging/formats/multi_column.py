"""`MultiColumnReader`, which reads several tag columns and feature columns from one file."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, starmap, tee, zip_longest
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.options import LABEL_LEAK_MESSAGE, Column
from padless.tagging.formats.reader import Reader, ReadRequest, RowReader, Sentence
from padless.tagging.formats.spans.document import DocumentReader

ReaderFactory = Callable[[ReadRequest], Reader]


class MultiColumnReader(Reader):
    """Runs an ordinary reader for each column, and merges their results into `Sentence.columns`.

    `first` reads the first tag column, and decides where chunks end. Each of the `others` reads an
    extra tag column or a feature column as if that column held the tags.
    """

    def __init__(self, request: ReadRequest, make_reader: ReaderFactory) -> None:
        super().__init__(request)
        self.first, self.others = self._make_readers(make_reader)
        self._check_readers()

        self.format = self.first.format
        self.tag_index = self.first.tag_index
        self.skipped_lines = self.first.skipped_lines
        self.notices = self.first.notices
        self.details = {**self.first.details}
        # Move each extra column's label from "other columns" to the entry for its role.
        for name, other in self.others.items():
            role = "feature column" if name in self.options.feature_names else "tag column"
            label = other.details["tag column"]
            self.details[role] = ", ".join(filter(None, [self.details.get(role), label]))
            unused = [item for item in self.details["other columns"].split(", ") if item != label]
            self.details["other columns"] = ", ".join(unused) or "none"

    def _make_readers(self, make_reader: ReaderFactory) -> tuple[Reader, dict[str, Reader]]:
        """Return the first tag column's reader, and the other columns' readers by column name."""
        features = self.options.feature_columns or ()
        extra_tags = self.options.tag_columns[1:] if self.request.tagged else ()

        def request_for(column: Column | None, **changes: Any) -> ReadRequest:
            return replace(
                self.request,
                options=replace(self.options, tag_column=column, feature_columns=None, **changes),
                all_requested_columns=(*self.options.tag_columns, *features),
                allow_documents=self.request.allow_documents
                and not features,  # raw text has no feature columns
            )

        first = make_reader(request_for(self.request.tag_column))
        others = {}
        for column in (*extra_tags, *features):
            if isinstance(first, DocumentReader) or first.reads_whole_file:
                raise self._column_error(
                    str(column),
                    None,
                    "this file format has no extra columns; choose one tag column, and no "
                    "feature_columns",
                )
            try:
                request = request_for(column, tag_names=None)
                request = replace(request, tagged=True, is_extra_column=True)
                others[str(column)] = make_reader(request)
            except DataError as error:
                is_missing = first.format == "lines" or "no tags" in error.cause
                cause = "this file has no such column" if is_missing else error.cause
                raise self._column_error(str(column), error.line, cause) from None
        return first, others

    def _check_readers(self) -> None:
        """Raise if the readers detected different formats, or if two of them read one column."""
        for name, other in self.others.items():
            if (type(other), other.format) != (type(self.first), self.first.format):
                cause = f"the file is read as {self.first.format}"
                advice = "if that is wrong, set input_format="
                raise self._column_error(name, None, f"{cause}; {advice}")
            if (
                other.tag_index is None
            ):  # The detector found no rows in which to look for the column.
                raise self._column_error(name, None, "the file has no sentences")
        readers = {str(self.request.tag_column or "the tags"): self.first} | self.others
        features = self.options.feature_names
        for (name_a, a), (name_b, b) in combinations(readers.items(), 2):
            if a.tag_index != b.tag_index or (a is self.first and not a.request.tagged):
                continue
            # Different keys of one CoNLL-U field don't overlap, but a key and its whole field do.
            overlap = a.key == b.key or not (a.key and b.key)
            if overlap and name_a not in features and name_b in features:
                advice = "" if self.request.tag_column else "; tag_column= chooses other tags"
                raise self.request.error(
                    None, f"feature_columns names {name_b}, {LABEL_LEAK_MESSAGE}{advice}"
                )
            if a.key == b.key:
                raise self.request.error(
                    None, f"{name_a} and {name_b} are the same column; name each column once"
                )

    def _column_error(self, name: str, line: int | None, cause: str) -> DataError:
        """Return an error that names the column `name` and gives the `cause`."""
        if name in self.options.feature_names:
            # The feature was read as if it were a tag column, so correct the wording.
            cause = cause.replace("tag_column", "feature_columns")
            cause = re.sub("has no tag$", "has no value; write _ for none", cause)
            return self.request.error(line, f"the column {name} is needed as an input: {cause}")
        return self.request.error(line, f"the tag column {name} can't be read: {cause}")

    def copy_for_chunk(self) -> Reader:
        reader: Any = super().copy_for_chunk()
        reader.first = self.first.copy_for_chunk()
        reader.others = {name: other.copy_for_chunk() for name, other in self.others.items()}
        return reader

    def split(self, text: str, line: int) -> tuple[str, str]:
        return self.first.split(text, line)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        # The first tag column goes into `Sentence.columns` only if there are several tag columns.
        first_name = self.options.column_names[:1] if self.request.tagged else []
        readers: list[Any] = [self.first, *self.others.values()]
        if isinstance(self.first, RowReader):  # split the rows once, and share them
            copies = tee(self.first.row_groups(text, line), len(readers))
            first, *extra = map(starmap, (reader.sentence_from_rows for reader in readers), copies)
        else:  # a sentence is one line or record, which each reader parses separately
            first, *extra = (reader.parse(text, line) for reader in readers)
        for sentence, *others in zip_longest(first, *map(self._name_errors, self.others, extra)):
            if not sentence or any(
                not other or other.tokens != sentence.tokens for other in others
            ):
                cause = "the columns disagree on this sentence's tokens; set token_column="
                raise self.request.error(next(filter(None, [sentence, *others])).line, cause)
            sentence.columns = dict.fromkeys(first_name, sentence.tags)
            sentence.columns |= {name: s.tags for name, s in zip(self.others, others, strict=True)}
            yield sentence

    def _name_errors(self, name: str, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """Yield `sentences`, and add the column's `name` to any error that they raise."""
        try:
            yield from sentences
        except DataError as error:
            raise self._column_error(name, error.line, error.cause) from None
