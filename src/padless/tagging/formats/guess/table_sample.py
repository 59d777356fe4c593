"""A table's first rows, sorted into title, header and body."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from padless.tagging.formats.cells import Dialect, padded, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.column_choice import ColumnChooser, locate
from padless.tagging.formats.list_cells import is_list
from padless.tagging.formats.reader import ReadRequest

TITLE_ROWS = 12  # how far down a header is looked for
MAX_COLUMNS = 200  # a wider row is a sentence


class TableSample:
    """The start of a file, read as a table in one dialect. It may turn out not to be one."""

    def __init__(self, request: ReadRequest, text: str, dialect: Dialect) -> None:
        self.request, self.text, self.dialect = request, text, dialect
        rows = {n: stripped(row[:MAX_COLUMNS]) for n, row in dialect.rows(text, strict=False)}
        filled = {line: row for line, row in rows.items() if any(row)}
        self.header_line = self._find_header(filled)
        self.header = filled.get(self.header_line, [])
        self.title = {line: row for line, row in filled.items() if line < self.header_line}

        below = {line: row for line, row in filled.items() if line > self.header_line}
        self.body = {line: row for line, row in below.items() if self._is_data(row)} or below
        numbered = {line: row for line, row in self.body.items() if row[0] != "#"}
        if len(numbered) > 1 and heuristics.is_row_number_column(
            [row[0] for row in numbered.values()]
        ):
            self.body = numbered  # no token stands in the first column, so # opens a comment
        self.line = min(self.body, default=1)
        between = range(self.line, max(self.body, default=0))
        self.breaks = sum(n in rows and n not in filled and n - 1 in filled for n in between)

        widths = Counter(map(len, self.body.values()))
        usual = max(widths, key=lambda width: (widths[width], width > 1), default=1)
        self.regularity = widths[usual] / len(self.body) if self.body else 1.0
        self.width = max(usual, len(self.header))
        self.columns = self._columns()

    def squeezed(self) -> "TableSample":
        """The same, but with doubled separators as one if they are all that sets rows apart."""
        patterns = {tuple(map(bool, row)) for row in self.body.values()}
        if not self.dialect.quoted and len(patterns) > len(set(map(sum, patterns))) == 1:
            return TableSample(self.request, self.text, replace(self.dialect, squeezed=True))
        return self

    def is_table(self) -> bool:
        """Whether this is a table, rather than prose that happens to hold the separator."""
        tagged, separator = self.request.tagged, self.dialect.separator
        used = [cells for cells in self.columns.cells if any(cells)]
        if any(all(map(is_list, cells)) for cells in used):
            return len(used) > 1 or bool(self.header)
        if len(self.header) > 1 and separator != " ":
            return tagged or len(used) > 1 or not self.title
        if len(used) < 2 or self.regularity < 0.5 or self.width == MAX_COLUMNS:
            return False
        if not tagged and len(self.body) < 2 and separator != "\t":
            return False
        if any(map(heuristics.are_known_tags, used if len(used[0]) > 3 else used[1:])):
            return True
        if self.header or (self.breaks and heuristics.is_row_number_column(used[0])):
            return self.regularity >= 0.8
        if tagged:
            named = self.request.options.tag_column is not None
            return separator == "\t" or named or heuristics.could_be_tags(used[-1], expected=True)
        return self.regularity >= 0.8 and self._has_unknown_tags(used)

    def _has_unknown_tags(self, used: list[Sequence[str]]) -> bool:
        """Where no tags are expected, only a clear pattern sets them apart from prose."""
        if self.dialect.separator == "\t":
            phrases = sum(" " in cell for cells in used for cell in cells)
            return len(self.body) > 1 and phrases < len(self.body) / 2
        in_sentences = 0 < self.breaks < len(self.body) - 1
        fewer = len(set(used[-1])) < 0.75 * len(set(used[0]))
        return in_sentences and fewer and heuristics.could_be_tags(used[-1], expected=False)

    def _columns(self) -> ColumnChooser:
        rows = [row for row in self.body.values() if len(row) == self.width or self.header]
        cells = list(zip(*(padded(row, self.width) for row in rows), strict=True))
        names = self.header
        if (
            len(names) == self.width - 1
            and cells
            and all(cells[-1])
            and heuristics.is_row_number_column(cells[0])
        ):
            names = ["", *names]  # R writes no name above its row numbers
        line = self.header_line or self.line
        return ColumnChooser(
            self.request, line, padded(names, self.width), cells or [()] * self.width
        )

    def _is_data(self, row: list[str]) -> bool:
        if self.dialect.separator == " " and row[0] == "#":
            return heuristics.is_known_tag(row[-1]) and "=" not in row
        marker = any(map(heuristics.DOCUMENT_MARKER.fullmatch, row[:2]))
        return not (marker or heuristics.COMMENT.match(row[0]) or row == self.header)

    def _find_header(self, rows: dict[int, list[str]]) -> int:
        """The line of the header, or 0."""
        wanted = self.request.options.header
        if wanted is False:
            return 0
        first = dict(islice(rows.items(), TITLE_ROWS))
        for position, (line, row) in enumerate(first.items()):
            others = [other for other in rows.values() if other != row]
            if self._is_header(row, others, on_top=position == 0):
                return line
        if not wanted:
            return 0
        wide = (line for line, row in first.items() if sum(map(bool, row)) > 1)
        return next(wide, min(first, default=0))

    def _is_header(self, row: list[str], others: list[list[str]], on_top: bool) -> bool:
        """Words such as "text" and "tag" are tokens too, so one known name is not enough."""
        spaced, options = self.dialect.separator == " ", self.request.options
        if heuristics.COMMENT.match(" ".join(row) if spaced else row[0]):
            return False
        if any(heuristics.is_known_tag(cell) and cell != "POS" for cell in row):
            return False
        wanted = [options.token_column, options.tag_column, options.sentence_column]
        wanted += self.request.named
        named = {locate(name, row) for name in wanted if isinstance(name, str)} - {None}
        token = heuristics.find_name(row, heuristics.TOKEN_NAMES)
        tag = heuristics.find_name(row, heuristics.TAG_NAMES)
        known = named | {token, tag, heuristics.find_name(row, heuristics.ID_NAMES)} - {None}
        if not known or (spaced and (len(known) < len(row) / 2 or not others)):
            return False
        if tag and any(other[tag : tag + 1] == [row[tag]] for other in others):
            return False  # a tag that happens to be called CLASS or POS
        if len(known) > 1 or named:
            return True
        columns = zip(row, *(other for other in others if len(other) == len(row)), strict=True)
        return on_top and any(
            (len(cells) > 1 and all(map(is_list, cells[1:])) and not is_list(cells[0]))
            or (len(row) > 1 and heuristics.first_tag_looks_like_header(cells))
            for cells in columns
        )
