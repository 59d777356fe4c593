"""Splitting the lines of a table (CSV, TSV or space-separated columns) into cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

from padless.tagging.formats.reader import split_words

QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
Rows = Iterator[tuple[int, list[str]]]  # a line number and a row's cells


class QuoteError(Exception):
    """Broken CSV quoting in the row that starts on line number `args[0]`."""


@dataclass(frozen=True)
class Dialect:
    """How a table separates and quotes its cells."""

    separator: str  # " " stands for any run of spaces and tabs
    quoted: bool = False  # True if quotes work as in CSV, False if they are ordinary characters
    squeezed: bool = False  # True if repeated separators count as one

    def rows(self, text: str, line: int = 1, strict: bool = True) -> Rows:
        """Yield each row with the line number that it starts on. `text` starts on `line`.

        With `strict`, broken quoting raises QuoteError.
        """
        if self.quoted:
            return self._csv_rows(text, line, strict)
        lines = text.removesuffix("\n").split("\n")
        if self.separator == " ":
            return enumerate(map(split_words, lines), line)
        rows: Iterator[list[str]] = map(str.split, lines, repeat(self.separator))
        if self.squeezed:
            rows = ([cell for cell in row if cell.strip(" ")] for row in rows)
        return enumerate(rows, line)

    def rows_backwards(self, text: str) -> Rows:
        """Yield the complete rows from last to first, each with the number of lines above it."""
        lines = text.split("\n")[:-1]
        ends: Sequence[int] = range(len(lines) + 1)
        if self.quoted and '"' in text:
            # Only parsing from the top can tell which line breaks are inside quoted cells.
            reader = self._csv_reader(text[: text.rfind("\n") + 1], strict=False)
            ends = [0, *(reader.line_num for _ in reader)][:-1]  # the last row may be incomplete
        for end, start in pairwise(reversed(ends)):
            try:
                _, row = next(self.rows("\n".join(lines[start:end]) + "\n"))
            except QuoteError:
                row = ['"']  # a non-blank placeholder; the error is raised when the row is parsed
            yield start, stripped(row)

    def spaces_in(self, line: str, column: int) -> str:
        """Return the cell of `line` at index `column` if it holds only spaces, or else ""."""
        # `rows` can't tell, because it skips the spaces that a CSV cell starts with.
        cells = line.split(self.separator)
        if self.quoted:
            cells = next(csv.reader([line], delimiter=self.separator))
        if any(cell.startswith(" ") and cell.strip(" ") for cell in cells):
            return ""  # In a row such as `1, , O`, the space is part of the separator.
        cell = padded(cells, column + 1)[column]
        return "" if cell.strip(" ") else cell

    def _csv_reader(self, text: str, strict: bool) -> Any:
        if csv.field_size_limit() < len(text):
            csv.field_size_limit(len(text))  # the `max_*` options limit the sizes instead
        file = io.StringIO(text)
        return csv.reader(file, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _csv_rows(self, text: str, line: int, strict: bool) -> Rows:
        reader = self._csv_reader(text, strict)
        row_line = line
        try:
            for row in reader:
                yield row_line, row
                row_line = line + reader.line_num
        except csv.Error:
            raise QuoteError(row_line) from None


def uses_quotes(lines: list[str], separator: str) -> bool:
    """Guess whether the quotes in `lines` are CSV quoting rather than ordinary characters.

    CoNLL-style files never quote, but spreadsheets, pandas and R quote tab-separated cells too.
    """
    if separator in ",;":
        return True
    rows = [line.split(separator) for line in lines if line.strip(" \t")]
    cells = [cell for row in rows for cell in row if '"' in cell]
    if any(re.match(r"""\"\[['"]""", cell) for cell in cells):
        return True  # a cell starts a quoted list of strings, which may run over several lines
    if not all(map(QUOTED_CELL.fullmatch, cells)):
        return False
    rows = [row for row in rows if len(row) > 1 or not row[0].startswith("#")]  # skip comments
    in_every_row = len(rows) > 1 and all('"' in "".join(row) for row in rows)
    return in_every_row or any(map(has_escaped_quote, cells))


def has_escaped_quote(cell: str) -> bool:
    """Return whether `cell` is quoted and holds a doubled quote, which is how CSV escapes one."""
    return '""' in cell[1:-1] and bool(QUOTED_CELL.fullmatch(cell))


def stripped(row: list[str]) -> list[str]:
    """Return `row` without the spaces and tabs around each cell."""
    return [cell.strip(" \t") for cell in row]


def padded(row: list[str], width: int) -> list[str]:
    """Return `row` padded with empty cells, or truncated, to `width` cells."""
    return [*row, *[""] * width][:width]
