"""How the lines of a table are cut into cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

from padless.tagging.formats.reader import split_words

QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
Rows = Iterator[tuple[int, list[str]]]


class QuoteError(Exception):
    """Broken quoting in the row that starts on line `args[0]`."""


@dataclass(frozen=True)
class Dialect:
    """The separator " " stands for any run of spaces and tabs."""

    separator: str
    quoted: bool = False
    squeezed: bool = False  # doubled separators count as one

    def rows(self, text: str, line: int = 1, strict: bool = True) -> Rows:
        """Each row, with the line that it starts on."""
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
        """The complete rows from the last to the first, each with the number of lines above it."""
        lines = text.split("\n")[:-1]
        ends: Sequence[int] = range(len(lines) + 1)
        if self.quoted and '"' in text:
            # Only a parse from the top can tell which line ends are inside quotes.
            reader = self._csv_reader(text[: text.rfind("\n") + 1], strict=False)
            ends = [0, *(reader.line_num for _ in reader)][:-1]  # the last row may go on
        for end, start in pairwise(reversed(ends)):
            try:
                _, row = next(self.rows("\n".join(lines[start:end]) + "\n"))
            except QuoteError:
                row = ['"']  # no place to cut; parsing reports it
            yield start, stripped(row)

    def _csv_reader(self, text: str, strict: bool) -> Any:
        if csv.field_size_limit() < len(text):
            csv.field_size_limit(len(text))  # our own limits apply instead
        file = io.StringIO(text)
        return csv.reader(file, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _csv_rows(self, text: str, line: int, strict: bool) -> Rows:
        reader, start = self._csv_reader(text, strict), line
        try:
            for row in reader:
                yield start, row
                start = line + reader.line_num
        except csv.Error:
            raise QuoteError(start) from None


def uses_quotes(lines: list[str], separator: str) -> bool:
    """Column files take quotes literally, but spreadsheets, pandas and R quote between tabs too."""
    if separator in ",;":
        return True
    rows = [line.split(separator) for line in lines if line.strip(" \t")]
    cells = [cell for row in rows for cell in row if '"' in cell]
    if any(re.match(r"""\"\[['"]""", cell) for cell in cells):
        return True  # a list, which may run over several lines
    if not all(map(QUOTED_CELL.fullmatch, cells)):
        return False
    in_every_row = len(rows) > 1 and all('"' in "".join(row) for row in rows)
    return in_every_row or any(map(is_escaped, cells))


def is_escaped(cell: str) -> bool:
    """Whether `cell` has a quote that is doubled in the way of CSV."""
    return '""' in cell[1:-1] and bool(QUOTED_CELL.fullmatch(cell))


def stripped(row: list[str]) -> list[str]:
    return [cell.strip(" \t") for cell in row]


def padded(row: list[str], width: int) -> list[str]:
    return [*row, *[""] * width][:width]
