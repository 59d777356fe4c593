"""The reader for a table with a raw text in each row, which `padless predict` takes as input."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from reprlib import repr as brief

from padless.system.plural import counted
from padless.tagging.formats.cells import padded, stripped
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.spans.document import Document, DocumentReader

ROW_IN_A_CELL = re.compile(r"\n[^\t\n]+\t")  # a line break followed by tab-separated cells


class TextTableReader(DocumentReader):
    """Reads each row as a document, and keeps all of its cells unchanged for the output."""

    reads_whole_file = True

    def __init__(self, sample: TableSample, file: TextFile) -> None:
        super().__init__(sample.request)
        self.file = file
        self.dialect = sample.dialect
        self.format = "csv" if self.dialect.quoted else "columns"
        # In a tab-separated file, a quote at the start of a cell may be just a part of the text.
        self.quotes_may_be_literal = (
            self.dialect.separator == "\t" and not self.options.input_format
        )
        self.skipped_lines = sample.header_line
        self.text_column = sample.columns.token()
        first_line = sample.text.split("\n")[(sample.header_line or sample.line) - 1]
        # A header such as `id, text` shows that a space after a separator is not part of a cell.
        self.skip_initial_space = bool(sample.header) and f"{self.dialect.separator} " in first_line

        self.names = self._field_names(sample)
        if sample.title:
            self.notices.append(sample.title_notice())
        if self.names[self.text_column].lower() != "text" and not self.options.token_column:
            column = sample.columns.label(self.text_column)
            self.notices.append(f"the text is in column {column}; token_column= chooses another")

    def _field_names(self, sample: TableSample) -> list[str]:
        """Return a different name for each column. A repeated name gets the column's number."""
        if not sample.header:
            return [f"column_{number}" for number in range(1, sample.width + 1)]
        header = sample.columns.names[: len(sample.header)]
        names: list[str] = []
        for number, name in enumerate(header, 1):
            new_name = name
            while new_name in names or (new_name != name and new_name in header):
                new_name = f"{new_name or 'column'}_{number}"
            if name and new_name != name:
                self.notices.append(f"the header repeats {name}, so column {number} is {new_name}")
            names.append(new_name)
        return names

    def documents(self, text: str, line: int) -> Iterator[Document]:
        width = len(self.names)
        for number, row in self._rows():
            if width > 1 and len(row) < 2 and not any(stripped(row)):
                continue  # skip a blank line; a row of empty cells is an empty document
            if any(stripped(row[width:])) or 0 < len(row) <= self.text_column:
                cause = f"{brief(row)} has {counted(len(row), 'column')}, but the table has {width}"
                raise self.request.error(number, f"{cause}. A cell with a separator needs quotes")
            if self.quotes_may_be_literal and any(map(ROW_IN_A_CELL.search, row)):
                raise self.request.error(
                    number,
                    "a quoted cell runs over several lines that look like rows. If they are rows, "
                    "set input_format=columns; if they are one cell, set input_format=tsv",
                )
            row = padded(row, width)
            fields = dict(zip(self.names, row, strict=True))
            yield Document(row[self.text_column], number, fields=fields)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row below the header, with the line number that it starts on."""
        csv.field_size_limit(max(csv.field_size_limit(), self.options.max_line_length))
        rows = csv.reader(
            islice(self.file.lines(), self.skipped_lines, None),
            delimiter=self.dialect.separator,
            quoting=csv.QUOTE_MINIMAL if self.dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.skip_initial_space,
            strict=True,
        )
        line = self.skipped_lines + 1
        try:
            for row in rows:
                yield line, row
                line = self.skipped_lines + rows.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                raise self.request.limit_error(
                    line, "a cell is longer", "max_line_length"
                ) from None
            cause = 'a quoted cell is not closed where it should be; CSV writes " inside one as ""'
            raise self.request.error(line, cause) from None
