"""What tables share, whether a row is a token or a sentence: header, width and quoting."""

from reprlib import repr as brief

from padless.errors import DataError
from padless.tagging.formats.cells import padded
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.reader import Reader

SEPARATOR_NAMES = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon"}


class TableReader(Reader):
    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample.request)
        self.dialect, separator = sample.dialect, sample.dialect.separator
        self.format = "csv" if self.dialect.quoted else "columns"
        self.details["separator"] = SEPARATOR_NAMES.get(separator, separator)
        self.header = [cell for cell in sample.header if cell]
        self.skipped_lines = sample.header_line
        self.token = sample.columns.token()
        self.width = sample.width
        # Editors drop empty cells from the end of a row, so a column of rare notes is optional.
        columns = enumerate(sample.columns.cells, 1)
        usual = (number for number, cells in columns if cells.count("") < len(cells) / 2)
        self.least_width = max(usual, default=1)
        if sample.header:
            self._check_header(sample)

    def _check_header(self, sample: TableSample) -> None:
        if len(sample.header) < self.least_width and not sample.columns.names[-1]:
            cause = f"the header has {len(sample.header)} columns, but rows have {self.least_width}"
            raise self.request.error(sample.header_line, cause)
        for line, row in sample.title.items():
            full = sum(map(bool, row)) == len(self.header) > 1 and not heuristics.COMMENT.match(
                row[0]
            )
            if self.options.header is None and (full or any(map(heuristics.is_known_tag, row[1:]))):
                cause = f"this looks like a header, yet line {line} above it may be data"
                raise self.request.error(sample.header_line, f"{cause}; set header=true or false")
        if sample.title:
            lines = ", ".join(map(str, sample.title))
            self.notices.append(f"skipped the title above the header (line {lines})")

    def refuse_if_endless(self, text: str, line: int) -> None:
        if len(text) <= self.options.max_line_length:  # an open quote may yet be closed
            above, _ = next(self.dialect.rows_backwards(text), (0, []))
            text, _ = split_after_lines(text, above)
        super().refuse_if_endless(text, line)

    def fitted(self, row: list[str], line: int) -> list[str]:
        """`row` at the table's width, if only stray separators were in the way."""
        filled = [cell for cell in row if cell]
        if len(row) > self.width and len(filled) == self.width:
            return filled
        if len(row) >= self.least_width and not any(row[self.width :]):
            return padded(row, self.width)
        if len(row) == 1:
            cause = f"{brief(row[0])} stands alone, so a tag or a token is missing"
        else:
            cause = f"{brief(row)} has {len(row)} columns, but other rows have {self.width}"
        cause += f" (read with separator={self.details['separator']})"
        if self.dialect.separator == " " and len(row) > self.width:
            cause += ". A token or a tag can hold a space only if tabs divide the columns"
        raise self.request.error(line, cause)

    def bad_quotes(self, line: int) -> DataError:
        cause = 'a quoted cell is not closed where it should be; CSV writes the token " as """"'
        return self.request.error(line, f"{cause}. If nothing is quoted, set input_format=columns")


def split_after_lines(text: str, lines: int) -> tuple[str, str]:
    """The first `lines` lines of `text`, and the rest."""
    end = len(text.rsplit("\n", text.count("\n") - lines + 1)[0]) + 1 if lines else 0
    return text[:end], text[end:]
