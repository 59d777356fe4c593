"""Tables with a row for each token: column files, CSV and TSV."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from reprlib import repr as brief

from padless.tagging.formats.cells import QuoteError, Rows, is_escaped, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.reader import RowGroup, RowReader, Sentence
from padless.tagging.formats.table import TableReader, split_after_lines

COMMON_MARKS = frozenset(".,!?:;()-")


class TokenTableReader(TableReader, RowReader):
    """A sentence ends where the sentence id changes or, without ids, at a blank row."""

    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample)
        columns = sample.columns
        self.ids = _id_columns(sample, self.token)
        self.adopt(columns.choose(self.token, ignored=self.ids))
        self.document = columns.document(self.token, self.tag_index, *self.ids[:1])
        self.details["sentences end"] = (
            f"where column {columns.label(self.ids[0])} changes" if self.ids else "at blank lines"
        )
        before = (c for c in range(self.token) if c not in self.ids)
        self.index = next(
            (c for c in before if heuristics.is_row_number_column(columns.cells[c])), None
        )
        ids = columns.cells[self.ids[0]] if self.ids else ()
        self.id_in_every_row = sum(a == b != "" for a, b in pairwise(ids)) > ids.count("")
        self.reserved = {*self.header, *heuristics.BARE_MARKERS}
        self.may_be_quoted = '"' not in sample.text and self.options.input_format in (None, "tsv")

        tags = () if self.tag_index is None else columns.cells[self.tag_index]
        self.tag_shapes = set(map(heuristics.shape, tags))
        if (
            not self.header
            and self.options.header is None
            and heuristics.first_tag_looks_like_header(tags)
        ):
            first = sample.body[sample.line]
            if len(first) == self.width:
                cause = f"{brief(first)} may be a header or a token; set header=true or false"
                raise self.request.error(sample.line, cause)

    def split(self, text: str, line: int) -> tuple[str, str]:
        below = None  # the nearest row further down that has an id: (lines above it, id)
        blank = 0  # the lines down to a blank one, with no document's opening just above it
        for above, row in self.dialect.rows_backwards(text):
            if not any(row):
                blank = blank or (0 if self.ids else above + 1)
            elif not self.ids:
                if blank and not _opens_document(row):
                    break
                blank = 0
            elif not self._is_ordinary(row):
                below = None
            elif key := self._id(row):
                if below and below[1] != key:
                    return split_after_lines(text, below[0])
                below = above, key
        if blank:
            return split_after_lines(text, blank)
        self.refuse_if_endless(text, line)
        return "", text

    def row_groups(self, text: str, line: int) -> Iterator[RowGroup]:
        rows: list[list[str]] = []
        lines: list[int] = []
        limit = self.options.max_sentence_length
        id_cells = itemgetter(*self.ids) if self.ids else None
        current = None
        for number, row in self._token_rows(text, line):
            ends = not row
            if row and id_cells and (not rows or id_cells(row) != id_cells(rows[-1])):
                key = self._id(row) or current
                ends, current = key != current, key
            if ends and rows:
                yield rows, lines
                rows, lines = [], []
            if row:
                if len(rows) == limit:
                    raise self.too_many_tokens(lines[0])
                rows.append(row)
                lines.append(number)
        if rows:
            yield rows, lines

    def _token_rows(self, text: str, line: int) -> Rows:
        """The rows of tokens, and an empty row wherever a sentence has to end."""
        width, token, index = self.width, self.token, self.index
        try:
            for number, row in self.dialect.rows(text, line):
                # For speed: most tokens are letters or a common mark, and need no closer look.
                plain = (
                    len(row) == width
                    and ((word := row[token]).isalnum() or word in COMMON_MARKS)
                    and word not in self.reserved
                    and (token == 0 or "#" not in row[0])
                    and (index is None or row[index].isdigit())
                )
                if plain or self._is_ordinary(row := stripped(row)):
                    yield number, row
                elif (unusual := self._unusual(row, number)) is not None:
                    yield number, unusual
        except QuoteError as error:
            raise self.bad_quotes(error.args[0]) from None

    def _is_ordinary(self, row: list[str]) -> bool:
        if len(row) != self.width or row[0].startswith("#"):
            return False
        token = row[self.token]
        if not token or token[0] == '"' or "\n" in token or token in self.reserved:
            return False
        numbered = self.index is None or row[self.index].isdigit()
        return numbered and not heuristics.DOCUMENT_MARKER.fullmatch(token)

    def _unusual(self, row: list[str], line: int) -> list[str] | None:
        """A token's row, an empty row to end a sentence, or None if `row` is to be passed over."""
        filled = [cell for cell in row if cell]
        if not filled:
            if self.dialect.separator == "," and len(row) == self.width + 2:
                raise self.request.error(line, 'a comma as token and tag needs quotes: ",",","')
            return None if self.ids else []
        if _opens_document(row):
            self.openings.append(line)
        first = row[self.token] if len(row) == self.width else filled[0]
        if filled == self.header or heuristics.DOCUMENT_MARKER.fullmatch(first):
            return []  # the header comes again where files were joined
        if self._is_comment(row):
            return None
        row = self.fitted(row, line)
        if self.index is not None and heuristics.NOT_A_WORD.fullmatch(row[self.index]):
            return None
        if "\n" in row[self.token]:
            raise self.bad_quotes(line)
        if self.may_be_quoted and not self.dialect.quoted and is_escaped(row[self.token]):
            cause = f"{brief(row[self.token])} may be quoted; set input_format=csv or columns"
            raise self.request.error(line, cause)
        return row

    def _is_comment(self, row: list[str]) -> bool:
        """Tokens start with # too, so a row that has a tag is a token."""
        start = " ".join(row) if self.dialect.separator == " " else row[0]
        if start.startswith("#") and (self.index == 0 or " = " in start):
            return True
        if not heuristics.COMMENT.match(start):
            return False
        if self.width == 1:
            return " " in start
        if len(row) != self.width or self.tag_index is None:
            return not heuristics.is_known_tag(row[-1])
        tag = row[self.tag_index]
        return not (
            tag and (heuristics.is_known_tag(tag) or heuristics.shape(tag) in self.tag_shapes)
        )

    def _id(self, row: list[str]) -> list[str] | None:
        return [row[c].strip(" \t") for c in self.ids] if row[self.ids[0]].strip(" \t") else None

    def sentence_of(self, rows: list[list[str]], lines: list[int]) -> Sentence:
        if self.id_in_every_row and "" in (ids := [row[self.ids[0]] for row in rows]):
            raise self.request.error(lines[ids.index("")], "this row lacks its sentence id")
        if self.index is not None:
            numbers = [row[self.index] for row in rows]
            if numbers[0] in numbers[1:]:
                cause = "the numbering starts again, but no blank line or new id ends the sentence"
                raise self.request.error(lines[numbers.index(numbers[0], 1)], cause)
        tag = self.tag_index if self.request.tagged else None
        tags = None if tag is None else [row[tag] for row in rows]
        document = None if self.document is None else rows[0][self.document]
        return self.sentence([row[self.token] for row in rows], tags, lines, document)


def _opens_document(row: list[str]) -> bool:
    is_marker = any(map(heuristics.DOCUMENT_MARKER.fullmatch, row))
    return is_marker or bool(heuristics.NEW_DOCUMENT.match(" ".join(row)))


def _id_columns(sample: TableSample, token: int) -> list[int]:
    """The column of sentence ids, if any, then that of documents, in which ids may start again."""
    columns = sample.columns
    names = [name if c != token else "" for c, name in enumerate(columns.names)]
    sentence = columns.chosen("sentence_column")
    if sentence is None:
        sentence = heuristics.find_name(names, heuristics.SENTENCE_NAMES)
    if sentence is None:
        return _guess_id_column(sample, token)
    if set(columns.cells[sentence]) == {""} and not sample.breaks:
        raise sample.request.error(sample.line, f"column {columns.label(sentence)} has no ids")
    if not any(columns.cells[sentence]):
        return []
    document = heuristics.find_name(names, heuristics.DOCUMENT_NAMES)
    return [sentence] if document is None or "" in columns.cells[document] else [sentence, document]


def _guess_id_column(sample: TableSample, token: int) -> list[int]:
    """Ids repeat down a run of rows, and divide the file more finely than blank lines do."""
    found = []
    for c, (name, cells) in enumerate(zip(sample.columns.names, sample.columns.cells, strict=True)):
        placed = c < token or (c > token and heuristics.is_named(name, heuristics.ID_NAMES))
        if (
            placed
            and heuristics.are_ids(cells)
            and not heuristics.is_named(name, heuristics.TAG_NAMES)
        ):
            runs = sum(1 for _ in groupby(filter(None, cells)))
            if sample.breaks + 1 <= runs < len(cells) and not heuristics.is_row_number_column(
                cells
            ):
                found.append((runs, c))
    if not found or (sample.breaks and max(found)[0] == sample.breaks + 1):
        return []
    return [max(found)[1]]
