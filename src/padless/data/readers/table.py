"""Tables with a row for each token: column files, CSV and TSV."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from reprlib import repr as brief

from padless.data.readers import clues
from padless.data.readers.cells import QuoteError
from padless.data.readers.choice import Columns, counts_up, is_numbering
from padless.data.readers.conllu import NOT_A_WORD
from padless.data.readers.reader import Reader, Sentence
from padless.data.readers.sample import COMMENT, Sample

SEPARATOR_NAMES = {"\t": "tab", " ": "space"}


class TableReader(Reader):
    """What tables share, whether a row is a token or a sentence: header, width and quoting."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample.request)
        self.dialect = sample.dialect
        self.format = "csv" if self.dialect.quoted else "columns"
        self.details["separator"] = SEPARATOR_NAMES.get(
            self.dialect.separator, self.dialect.separator
        )
        self.width = sample.width
        self.header = [cell for cell in sample.header if cell]
        self.skipped_lines = sample.header_line
        self.token = sample.columns.token()
        # Editors and spreadsheets drop empty cells from the end of a row.
        usual = [
            c for c, cells in enumerate(sample.columns.cells) if cells.count("") < len(cells) / 2
        ]
        self.least_width = max(usual, default=0) + 1

        for line, row in sample.title.items():
            if self.options.header is None and any(map(clues.is_known_tag, row[1:])):
                cause = f"this looks like a header, yet line {line} above it looks like data"
                raise self.request.error(sample.header_line, f"{cause}; set header=true or false")
        if sample.title:
            lines = ", ".join(map(str, sample.title))
            self.notices.append(f"skipped the title above the header (line {lines})")

    def rows(self, text: str, line: int) -> Iterator[tuple[int, list[str]]]:
        return self.dialect.rows(text, line)

    def bad_quotes(self, line: int) -> Exception:
        cause = 'a quoted cell is not closed properly; write " as """" in CSV'
        return self.request.error(
            line, f"{cause}, or set input_format=columns if nothing is quoted"
        )

    def fitted(self, row: list[str], line: int) -> list[str]:
        """`row` at the table's width, if only stray separators were in the way."""
        filled = [cell for cell in row if cell]
        if len(row) > self.width and len(filled) == self.width:
            return filled
        if len(row) >= self.least_width and not any(row[self.width :]):
            return [*row, *[""] * self.width][: self.width]
        cause = f"{brief(row)} has {len(row)} of the {self.width} columns that other rows have"
        if len(row) > self.width:
            cause = f"{brief(row)} has {len(row)} columns, but other rows have {self.width}"
        elif len(row) == 1 and self.width == 2:
            cause = f"{brief(row[0])} stands alone, so a tag or a token is missing"
        separator = self.details["separator"]
        raise self.request.error(line, f"{cause} (read with separator={separator})")


class TokenTableReader(TableReader):
    """A sentence ends where the sentence id changes or, without ids, at a blank row."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        columns = sample.columns
        self.ids = _id_columns(sample, self.token)
        self.index = next(
            (c for c in range(self.token) if c not in self.ids and counts_up(columns.cells[c])),
            None,
        )
        self.tag = columns.tag(self.token, self, ignored=self.ids)
        self.details["sentences end"] = (
            f"where column {columns.label(self.ids[0])} changes" if self.ids else "at blank lines"
        )
        tags = [] if self.tag_index is None else columns.cells[self.tag_index]
        self.tag_shapes = set(map(clues.shape, tags))
        if not self.header and self.options.header is None:
            self._check_first_row(sample, list(tags))

    def _check_first_row(self, sample: Sample, tags: list[str]) -> None:
        """Find a header with unknown names by its tag, which is unlike all others."""
        first = sample.body.get(sample.line, [])
        if len(tags) < 3 or len(first) != self.width or not tags[0] or clues.is_known_tag(tags[0]):
            return
        own, others = clues.shape(tags[0]), set(map(clues.shape, tags[1:]))
        prefixed = others == {"entity"} and len(set(tags)) > 2
        if own not in others and (own == "word" or prefixed or others == {"number"}):
            if clues.find_name(first, clues.TOKEN_NAMES + clues.TAG_NAMES) is None:
                cause = f"{brief(first)} may be a header or a token; set header=true or false"
                raise self.request.error(sample.line, cause)
            raise HeaderFoundError

    def split(self, text: str, line: int) -> tuple[str, str]:
        below = None  # the nearest row further down that has an id: (lines above it, id)
        for above, row in self.dialect.rows_backwards(text):
            if not "".join(row).strip(" \t"):
                if not self.ids:
                    return cut(text, above + 1)
            elif not self.ids:
                continue
            elif len(row) != self.width or self._is_unusual(row):
                below = None
            elif key := self._key(row):
                if below and below[1] != key:
                    return cut(text, below[0])
                below = above, key
        self.refuse_if_endless(text, line)
        return "", text

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        rows: list[list[str]] = []
        lines: list[int] = []
        limit, current = self.options.max_sentence_length, None
        for number, row in self._token_rows(text, line):
            key = self._key(row) if self.ids and row else None
            if rows and (not row or (key and key != current)):
                yield self._sentence(rows, lines)
                rows, lines = [], []
            if row:
                if len(rows) == limit:
                    raise self.too_many_tokens(lines[0])
                current = key or current
                rows.append(row)
                lines.append(number)
        if rows:
            yield self._sentence(rows, lines)

    def _token_rows(self, text: str, line: int) -> Iterator[tuple[int, list[str]]]:
        """The rows of tokens, and an empty row wherever a sentence has to end."""
        width, token, index = self.width, self.token, self.index
        plain: set[str] = set()  # tokens already found to be no marker, comment or header
        try:
            for number, row in self.rows(text, line):
                if (
                    len(row) == width
                    and row[token] in plain
                    and (
                        token == 0
                        or (row[0][:1] != "#" and (index is None or row[index].isdigit()))
                    )
                ):
                    yield number, row
                    continue
                row = [cell.strip(" \t") for cell in row]
                if not any(row):
                    if not self.ids:
                        yield number, []
                elif len(row) == width and not self._is_unusual(row):
                    plain.add(row[token])
                    yield number, row
                elif self._is_divider(row):
                    yield number, []
                elif not self._is_comment(row):
                    row = self.fitted(row, number)
                    if index is None or not NOT_A_WORD.fullmatch(row[index]):
                        yield number, row
        except QuoteError as error:
            raise self.bad_quotes(error.args[0]) from None

    def _is_unusual(self, row: list[str]) -> bool:
        token = row[self.token].strip(" \t")
        return (
            not token
            or row[0].lstrip(" \t").startswith("#")
            or token in self.header
            or bool(clues.DOCUMENT_MARKER.fullmatch(token))
            or (self.index is not None and not row[self.index].isdigit())
        )

    def _is_divider(self, row: list[str]) -> bool:
        """Whether `row` marks a new document, or repeats the header where files were joined."""
        filled = [cell for cell in row if cell]
        token = row[self.token] if len(row) == self.width else filled[0]
        return filled == self.header or bool(clues.DOCUMENT_MARKER.fullmatch(token))

    def _is_comment(self, row: list[str]) -> bool:
        """Tokens start with # too, so a row that has a tag is a token."""
        if not row[0].startswith("#"):
            return False
        if self.index == 0:
            return True
        start = " ".join(row) if self.dialect.separator == " " else row[0]
        if not COMMENT.match(start):
            return False
        if " = " in start:
            return True
        if len(row) == self.width and self.tag_index is not None:
            tag = row[self.tag_index]
            return not tag or not (clues.is_known_tag(tag) or clues.shape(tag) in self.tag_shapes)
        return (
            not clues.is_known_tag(row[-1]) and " " in start
            if self.width == 1
            else not clues.is_known_tag(row[-1])
        )

    def _key(self, row: list[str]) -> list[str] | None:
        return [row[c].strip(" ") for c in self.ids] if row[self.ids[0]].strip(" ") else None

    def _sentence(self, rows: list[list[str]], lines: list[int]) -> Sentence:
        tokens = [row[self.token] for row in rows]
        tags = None if self.tag is None else [row[self.tag] for row in rows]
        if self.dialect.quoted and "\n" in "".join(tokens):
            raise self.bad_quotes(next(n for n, t in zip(lines, tokens, strict=True) if "\n" in t))
        if self.index is not None and not self.ids:
            numbers = [row[self.index] for row in rows]
            if numbers[0] in numbers[1:]:
                cause = "the numbering starts again, but no blank line ends the sentence above"
                raise self.request.error(lines[numbers.index(numbers[0], 1)], cause)
        return self.sentence(tokens, tags, lines)


class HeaderFoundError(Exception):
    """The first row turned out to be a header."""


def cut(text: str, lines: int) -> tuple[str, str]:
    """The first `lines` lines of `text`, and the rest."""
    rest = "\n".join(text.rsplit("\n", text.count("\n") - lines + 1)[1:])
    return text[: len(text) - len(rest)], rest


def _id_columns(sample: Sample, token: int) -> list[int]:
    """The column of sentence ids, if any, then that of document ids, within which they may repeat."""
    columns: Columns = sample.columns
    names = [name if c != token else "" for c, name in enumerate(columns.names)]
    sentence = columns.chosen("sentence_column")
    if sentence is None:
        sentence = clues.find_name(names, clues.SENTENCE_NAMES)
    if sentence is not None and any(columns.cells[sentence]):
        document = clues.find_name(names, clues.DOCUMENT_NAMES)
        return (
            [sentence]
            if document is None or "" in columns.cells[document]
            else [sentence, document]
        )

    def runs(column: int) -> int:
        return sum(1 for _ in groupby(filter(None, columns.cells[column])))

    # An unnamed column holds ids if it repeats them and divides more finely than blank lines do.
    unnamed = [
        c
        for c, cells in enumerate(columns.cells)
        if (c < token or clues.find_name([names[c]], ["id", *clues.DOCUMENT_NAMES]) is not None)
        and (is_numbering(cells) or names[c])
        and not clues.are_known_tags(cells)
        and clues.find_name([names[c]], clues.TAG_NAMES) is None
        and not counts_up(cells)
        and any(b in ("", a) for a, b in pairwise(cells))
        and runs(c) > sample.breaks + 1
        and runs(c) == len(set(cells) - {""})
    ]
    return [max(unnamed, key=runs)] if unnamed else []
