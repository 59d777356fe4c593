"""A table with a document in each row, for `predict`. Every cell is kept exactly as it is."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from reprlib import repr as brief

from padless.tagging.formats.cells import padded, stripped
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.spans.document import Document, DocumentReader

ROW_IN_A_CELL = re.compile(r"\n[^\t\n]+\t")


class TextTableReader(DocumentReader):
    reads_for_itself = True

    def __init__(self, sample: TableSample, file: TextFile) -> None:
        super().__init__(sample.request)
        self.file, self.dialect = file, sample.dialect
        self.format = "csv" if self.dialect.quoted else "columns"
        self.doubts_quotes = self.dialect.separator == "\t" and not self.options.input_format
        self.skipped_lines, self.column = sample.header_line, sample.columns.token()
        first = sample.text.split("\n")[(sample.header_line or sample.line) - 1]
        self.spaced = bool(sample.header) and f"{self.dialect.separator} " in first

        self.names: list[str] = []
        for number, name in enumerate(sample.columns.names[: len(sample.header) or None], 1):
            is_unfit = name in self.names or not sample.header
            self.names.append(f"{name or 'column'}_{number}" if is_unfit else name)
        if sample.title:
            lines = ", ".join(map(str, sample.title))
            self.notices.append(f"skipped the title above the header (line {lines})")
        if self.names[self.column].lower() != "text" and not self.options.token_column:
            column = sample.columns.label(self.column)
            self.notices.append(f"the text is in column {column}; token_column= chooses another")

    def documents(self, text: str, line: int) -> Iterator[Document]:
        width = len(self.names)
        for number, row in self._rows():
            if width > 1 and len(row) < 2 and not any(stripped(row)):
                continue  # a blank line, unlike a row of empty cells
            if any(stripped(row[width:])) or 0 < len(row) <= self.column:
                cause = f"{brief(row)} has {len(row)} columns, but the table has {width}"
                raise self.request.error(number, f"{cause}. A cell with a separator needs quotes")
            if self.doubts_quotes and any(map(ROW_IN_A_CELL.search, row)):
                raise self.request.error(
                    number,
                    "a quote opens a cell that holds what look like rows. If they are rows, set "
                    "input_format=columns; if they are one cell, input_format=tsv",
                )
            row = padded(row, width)
            yield Document(row[self.column], number, fields=dict(zip(self.names, row, strict=True)))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), self.options.max_line_length))
        rows = csv.reader(
            islice(self.file.lines(), self.skipped_lines, None),
            delimiter=self.dialect.separator,
            quoting=csv.QUOTE_MINIMAL if self.dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        line = self.skipped_lines + 1
        try:
            for row in rows:
                yield line, row
                line = self.skipped_lines + rows.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                raise self.request.past_limit(line, "a cell is longer", "max_line_length") from None
            cause = 'a quoted cell is not closed where it should be; CSV writes " inside one as ""'
            raise self.request.error(line, cause) from None
