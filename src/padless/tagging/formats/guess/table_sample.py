"""`TableSample`, which splits a file's first rows into title, header and body, and judges them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from padless.tagging.formats.cells import Dialect, padded, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.column_choice import ColumnChooser, locate
from padless.tagging.formats.list_cells import is_list
from padless.tagging.formats.reader import ReadRequest

HEADER_SEARCH_ROWS = 12  # A header is looked for in this many non-blank rows.
MAX_COLUMNS = 200  # A row with this many cells is taken to be a sentence, not a table row.


class TableSample:
    """The start of a file, parsed as a table with one separator. `is_table` says if it is one.

    Attributes:
        header_line: The line number of the header, or 0 if there is no header.
        header: The header's cells, or an empty list.
        title: The non-blank rows above the header, by line number.
        body: The data rows by line number, without blank rows, comments and document markers.
        line: The line number of the first data row.
        breaks: The number of sentence breaks (runs of blank lines) between data rows.
        regularity: The fraction of data rows that have the most common number of cells.
        width: The number of columns.
        columns: The cells by column, with the methods that choose the token and tag columns.
    """

    def __init__(self, request: ReadRequest, text: str, dialect: Dialect) -> None:
        self.request = request
        self.text = text
        self.dialect = dialect
        rows = {line: stripped(row[:MAX_COLUMNS]) for line, row in dialect.rows(text, strict=False)}
        non_blank = {line: row for line, row in rows.items() if any(row)}
        self.header_line = self._find_header(non_blank)
        self.header = non_blank.get(self.header_line, [])
        self.title = {line: row for line, row in non_blank.items() if line < self.header_line}

        below = {line: row for line, row in non_blank.items() if line > self.header_line}
        self.body = {line: row for line, row in below.items() if self._is_data(row)} or below
        # If the first column numbers the rows, a "#" there can't be a token, so it is a comment.
        without_hash = {line: row for line, row in self.body.items() if row[0] != "#"}
        first_cells = [row[0] for row in without_hash.values()]
        if len(first_cells) > 1 and heuristics.is_row_number_column(first_cells):
            self.body = without_hash
        self.line = min(self.body, default=1)
        body_lines = range(self.line, max(self.body, default=0))
        self.breaks = sum(
            line in rows and line not in non_blank and line - 1 in non_blank for line in body_lines
        )

        widths = Counter(map(len, self.body.values()))
        usual_width = max(widths, key=lambda width: (widths[width], width > 1), default=1)
        self.regularity = widths[usual_width] / len(self.body) if self.body else 1.0
        self.width = max(usual_width, len(self.header))
        self.columns = self._column_chooser()

    def squeezed_if_needed(self) -> "TableSample":
        """Return this sample, or one that treats repeated separators as a single separator.

        The latter is for columns that are aligned with extra tabs, say: every row has the same
        number of non-empty cells, but the empty cells are in different places.
        """
        fill_patterns = {tuple(map(bool, row)) for row in self.body.values()}
        cell_counts = set(map(sum, fill_patterns))
        if not self.dialect.quoted and len(fill_patterns) > 1 and len(cell_counts) == 1:
            return TableSample(self.request, self.text, replace(self.dialect, squeezed=True))
        return self

    def is_table(self) -> bool:
        """Return True if this is a table, and not prose that happens to contain the separator."""
        tagged, separator = self.request.tagged, self.dialect.separator
        columns = [cells for cells in self.columns.cells if any(cells)]  # the non-empty ones
        if any(all(map(is_list, cells)) for cells in columns):
            return len(columns) > 1 or bool(self.header)
        if len(self.header) > 1 and separator != " ":
            return tagged or len(columns) > 1 or not self.title
        if len(columns) < 2 or self.regularity < 0.5 or self.width == MAX_COLUMNS:
            return False
        if not tagged and len(self.body) < 2 and separator != "\t":
            return False
        # In very few rows, the words of the first column may look like tags by chance.
        possible_tag_columns = columns if len(columns[0]) > 3 else columns[1:]
        if any(map(heuristics.are_known_tags, possible_tag_columns)):
            return True
        if self.header or (self.breaks and heuristics.is_row_number_column(columns[0])):
            return self.regularity >= 0.8
        if tagged:
            if separator == "\t" or self.request.options.tag_column is not None:
                return True
            return heuristics.could_be_tags(columns[-1], expected=True)
        return self.regularity >= 0.8 and self._has_unfamiliar_tags(columns)

    def _has_unfamiliar_tags(self, columns: list[Sequence[str]]) -> bool:
        """Return True if a file that needs no tags is clearly tokens with tags of some other set.

        Such a file may well be prose, so this asks for strong evidence.
        """
        if self.dialect.separator == "\t":
            num_phrases = sum(" " in cell for cells in columns for cell in cells)
            return len(self.body) > 1 and num_phrases < len(self.body) / 2
        has_sentences = 0 < self.breaks < len(self.body) - 1
        has_fewer_tags_than_words = len(set(columns[-1])) < 0.75 * len(set(columns[0]))
        return (
            has_sentences
            and has_fewer_tags_than_words
            and heuristics.could_be_tags(columns[-1], expected=False)
        )

    def _column_chooser(self) -> ColumnChooser:
        """Transpose the body into columns. Without a header, rows of other widths are skipped."""
        rows = [row for row in self.body.values() if len(row) == self.width or self.header]
        cells = list(zip(*(padded(row, self.width) for row in rows), strict=True))
        names = self.header
        if (
            len(names) == self.width - 1
            and cells
            and all(cells[-1])
            and heuristics.is_row_number_column(cells[0])
        ):
            names = ["", *names]  # R writes no header cell above its row numbers.
        line = self.header_line or self.line
        return ColumnChooser(
            self.request, line, padded(names, self.width), cells or [()] * self.width
        )

    def _is_data(self, row: list[str]) -> bool:
        """Return False for a comment, a document marker or a repetition of the header."""
        if self.dialect.separator == " " and row[0] == "#":
            # This is the token "#" if the row ends in a tag, unless it is like `# key = value`.
            return heuristics.is_known_tag(row[-1]) and "=" not in row
        is_marker = any(map(heuristics.DOCUMENT_MARKER.fullmatch, row[:2]))
        return not (is_marker or heuristics.COMMENT.match(row[0]) or row == self.header)

    def title_notice(self) -> str:
        """Return the notice that the title lines above the header were skipped."""
        lines = ", ".join(map(str, self.title))
        noun = "line" if len(self.title) == 1 else "lines"
        return f"skipped the title above the header ({noun} {lines})"

    def _find_header(self, rows: dict[int, list[str]]) -> int:
        """Return the line number of the header, or 0 if there is none."""
        header_option = self.request.options.header
        if header_option is False:
            return 0
        first_rows = dict(islice(rows.items(), HEADER_SEARCH_ROWS))
        for position, (line, row) in enumerate(first_rows.items()):
            others = [other for other in rows.values() if other != row]
            if self._is_header(row, others, is_first_row=position == 0):
                return line
        if not header_option:
            return 0
        # The user says that there is a header. Take the first row with several cells, if any.
        with_several_cells = (line for line, row in first_rows.items() if sum(map(bool, row)) > 1)
        return next(with_several_cells, min(first_rows, default=0))

    def _is_header(self, row: list[str], others: list[list[str]], is_first_row: bool) -> bool:
        """Return True if `row` looks like a header, when compared with the `others`.

        Words such as "text" and "tag" can be tokens too, so one usual column name is not enough.
        """
        options = self.request.options
        is_space_separated = self.dialect.separator == " "
        if heuristics.COMMENT.match(" ".join(row) if is_space_separated else row[0]):
            return False
        # "POS" is a Penn Treebank tag, but also a usual column name.
        if any(heuristics.is_known_tag(cell) and cell != "POS" for cell in row):
            return False
        requested = [options.token_column, options.tag_column, options.sentence_column]
        requested += self.request.all_requested_columns
        named_by_user = {locate(name, row) for name in requested if isinstance(name, str)} - {None}
        token = heuristics.find_name(row, heuristics.TOKEN_NAMES)
        tag = heuristics.find_name(row, heuristics.TAG_NAMES)
        ids = heuristics.find_name(row, heuristics.ID_NAMES)
        recognized = (named_by_user | {token, tag, ids}) - {None}
        if not recognized:
            return False
        if is_space_separated and (len(recognized) < len(row) / 2 or not others):
            return False  # This may be a sentence that has a word such as "text" in it.
        if tag is not None and any(other[tag : tag + 1] == [row[tag]] for other in others):
            return False  # The name recurs in its column, so it is a tag called CLASS or POS, say.
        if len(recognized) > 1 or named_by_user:
            return True
        # With just one usual name, the row must come first and stand out from the rows below.
        columns = zip(row, *(other for other in others if len(other) == len(row)), strict=True)
        return is_first_row and any(
            (len(cells) > 1 and all(map(is_list, cells[1:])) and not is_list(cells[0]))
            or (len(row) > 1 and heuristics.first_tag_looks_like_header(cells))
            for cells in columns
        )
