"""The base class of the table readers, which checks a table's header, row width and quoting."""

from reprlib import repr as brief

from padless.errors import DataError
from padless.system.plural import counted
from padless.tagging.formats.cells import padded
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.reader import Reader

SEPARATOR_NAMES = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon"}


class TableReader(Reader):
    """The base class of the readers for tables with one token or one sentence per row."""

    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample.request)
        self.dialect = sample.dialect
        self.format = "csv" if self.dialect.quoted else "columns"
        separator = self.dialect.separator
        self.details["separator"] = SEPARATOR_NAMES.get(separator, separator)
        self.header = [cell for cell in sample.header if cell]
        self.skipped_lines = sample.header_line
        self.token = sample.columns.token()  # the index of the token column
        self.width = sample.width
        # Editors drop empty cells from the end of a row, so a row may lack trailing columns that
        # are mostly empty, such as a column of rare notes.
        columns = enumerate(sample.columns.cells, 1)
        mostly_filled = (number for number, cells in columns if cells.count("") < len(cells) / 2)
        self.min_width = max(mostly_filled, default=1)
        if sample.header:
            self._check_header(sample)

    def _check_header(self, sample: TableSample) -> None:
        """Raise if the header is too short, or if the title rows above it may be data."""
        if len(sample.header) < self.min_width and not sample.columns.names[-1]:
            header_width = counted(len(sample.header), "column")
            cause = f"the header has {header_width}, but rows have {self.min_width}"
            raise self.request.error(sample.header_line, cause)
        for line, row in sample.title.items():
            fills_all_columns = sum(map(bool, row)) == len(self.header) > 1
            is_full_row = fills_all_columns and not heuristics.COMMENT.match(row[0])
            has_tag = any(map(heuristics.is_known_tag, row[1:]))
            if self.options.header is None and (is_full_row or has_tag):
                cause = f"this looks like a header, yet line {line} above it may be data"
                raise self.request.error(sample.header_line, f"{cause}; set header=true or false")
        if sample.title:
            self.notices.append(sample.title_notice())

    def check_unfinished_sentence(self, text: str, line: int) -> None:
        # Leave out the last row, because the next block of text may close a quote that it opens.
        if len(text) <= self.options.max_line_length:
            lines_above, _ = next(self.dialect.rows_backwards(text), (0, []))
            text, _ = split_after_lines(text, lines_above)
        super().check_unfinished_sentence(text, line)

    def fit_to_width(self, row: list[str], line: int) -> list[str]:
        """Return `row` at the table's width by dropping or adding empty cells, or raise."""
        filled = [cell for cell in row if cell]
        if len(row) > self.width and len(filled) == self.width:
            return filled
        if len(row) >= self.min_width and not any(row[self.width :]):
            return padded(row, self.width)
        if len(row) == 1:
            cause = f"{brief(row[0])} stands alone in its row, so a tag or a token is missing"
        else:
            cause = f"{brief(row)} has {len(row)} columns, but other rows have {self.width}"
        cause += f" (read with separator={self.details['separator']})"
        if self.dialect.separator == " " and len(row) > self.width:
            cause += ". A token or a tag can contain a space only if tabs separate the columns"
        raise self.request.error(line, cause)

    def quote_error(self, line: int) -> DataError:
        cause = 'a quoted cell is not closed where it should be; CSV writes the token " as """"'
        return self.request.error(line, f"{cause}. If nothing is quoted, set input_format=columns")


def split_after_lines(text: str, lines: int) -> tuple[str, str]:
    """Return the first `lines` lines of `text`, and the rest."""
    if not lines:
        return "", text
    # Search from the right, because the split is usually near the end of a long text.
    end = len(text.rsplit("\n", text.count("\n") - lines + 1)[0]) + 1
    return text[:end], text[end:]
