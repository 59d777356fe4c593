"""A table's first rows, sorted into title, header and body."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from padless.data.readers import clues
from padless.data.readers.cells import Dialect, is_list, parse_list
from padless.data.readers.choice import Columns, counts_up, locate
from padless.data.readers.reader import Request

TITLE_ROWS = 12  # how far down a header is looked for
COMMENT = re.compile(r"#+ +\S|#\S*=|##+$|#(begin|end) ")


class Sample:
    """The start of a file, read as a table in one dialect. It may turn out not to be one."""

    def __init__(self, request: Request, text: str, dialect: Dialect) -> None:
        self.request = request
        self.dialect = dialect
        rows = {
            line: [cell.strip(" \t") for cell in row]
            for line, row in dialect.rows(text, strict=False)
        }
        filled = {line: row for line, row in rows.items() if any(row)}
        self.header_line = self._find_header(filled)
        self.header = filled.get(self.header_line, [])
        self.title = {line: row for line, row in filled.items() if line < self.header_line}

        body = {line: row for line, row in filled.items() if line > self.header_line}
        body = {line: row for line, row in body.items() if self._is_data(row)} or body
        self.body = body
        self.line = next(iter(body), 1)
        self.breaks = sum(  # blank rows between data
            line not in filled and line - 1 in filled
            for line in rows
            if self.line < line < next(reversed(body), 0)
        )
        widths = Counter(map(len, body.values()))
        # On a tie, the wider row is more likely to be whole.
        self.width = max(widths, key=lambda width: (widths[width], width > 1), default=1)
        if dialect.separator != " " or dialect.quoted:
            self.width = max(self.width, len(self.header))
        fitting = [row for row in body.values() if len(row) == self.width or self.header]
        self.regularity = widths.most_common(1)[0][1] / len(body) if body else 0.0

        names = _padded(self.header, self.width)
        cells = list(zip(*(_padded(row, self.width) for row in fitting), strict=True))
        self.columns = Columns(
            request, self.header_line or self.line, names, cells or [()] * self.width
        )

    def squeezed(self, text: str) -> "Sample":
        """The same, with doubled separators as one if that makes the rows more alike."""
        if self.dialect.quoted or self.dialect.separator == " " or not self.body:
            return self
        patterns = Counter(tuple(map(bool, row)) for row in self.body.values())
        counts = {sum(pattern) for pattern in patterns}
        if len(counts) == 1 and (len(patterns) > 1 or "" in self.header[1:-1]):
            return Sample(self.request, text, replace(self.dialect, squeezed=True))
        return self

    def is_table(self) -> bool:
        """Whether this is a table rather than prose that happens to hold the separator."""
        columns, tagged = self.columns, self.request.tagged
        used = [cells for cells in columns.cells if any(cells)]
        if len(used) == 1 and self.header and all(map(is_list, used[0])):
            return True
        if self.header and self.dialect.separator != " ":
            return sum(map(bool, self.header)) > 1
        if len(used) < 2 or self.regularity < (0.5 if tagged else 0.8):
            return False
        if self.header or any(all(map(is_list, cells)) for cells in used):
            return True
        if self.dialect.separator == "\t":
            cells = [cell for cells in used for cell in cells]
            return tagged or sum(" " in cell for cell in cells) < len(cells) / 2
        if not tagged and len(self.body) < 2:
            return False
        if any(clues.are_known_tags(cells) for cells in used):
            return True
        if len(used[0]) > 2 and self.breaks and counts_up(used[0]):
            return True
        in_sentences = 0 < self.breaks < len(self.body) - 1
        return (tagged or in_sentences) and clues.could_be_tags(used[-1], tagged)

    def _is_data(self, row: list[str]) -> bool:
        if self.dialect.separator == " " and row[0] == "#":
            return len(row) > 1 and clues.is_known_tag(row[-1]) and "=" not in row
        marker = any(map(clues.DOCUMENT_MARKER.fullmatch, row[:2]))
        return not (marker or COMMENT.match(row[0]) or row == self.header)

    def _find_header(self, rows: dict[int, list[str]]) -> int:
        """The line of the header, or 0."""
        wanted = self.request.options.header
        if wanted is False:
            return 0
        first = dict(islice(rows.items(), TITLE_ROWS))
        for line, row in first.items():
            if self._is_header(row, [first[after] for after in first if after > line]):
                return line
        if not wanted:
            return 0
        widest = max((sum(map(bool, row)) for row in first.values()), default=0)
        return next((n for n, row in first.items() if sum(map(bool, row)) >= min(widest, 2)), 0)

    def _is_header(self, row: list[str], below: list[list[str]]) -> bool:
        options = self.request.options
        if COMMENT.match(row[0]) or (self.dialect.separator == " " and row[0] == "#"):
            return False
        wanted = (options.token_column, options.tag_column, options.sentence_column)
        named = {locate(name, row) for name in wanted if isinstance(name, str)} - {None}
        token = clues.find_name(row, clues.TOKEN_NAMES)
        tag = clues.find_name(row, clues.TAG_NAMES)
        sentence = clues.find_name(row, [*clues.SENTENCE_NAMES, *clues.DOCUMENT_NAMES, "id"])
        known = ({token, tag, sentence} | named) - {None}
        if self.dialect.separator == " " and (len(known) < len(row) / 2 or not below):
            return False
        # "text CLASS" may be a row of data, but then its tag is known or comes again.
        if any(is_list(cell) or (clues.is_known_tag(cell) and cell != "POS") for cell in row):
            return False
        if tag is not None and any(o != row and o[tag : tag + 1] == [row[tag]] for o in below):
            return sentence is not None
        if token is not None and below and all(any(map(_holds_list, other)) for other in below):
            return True
        return len(known) > 1 or bool(named)


def _holds_list(cell: str) -> bool:
    with suppress(ValueError):
        return is_list(cell) and bool(parse_list(cell))
    return False


def _padded(row: list[str], width: int) -> list[str]:
    return [*row, *[""] * width][:width]
