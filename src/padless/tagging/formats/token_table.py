"""The reader for tables with one token per row: CoNLL-style column files, CSV and TSV."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from reprlib import repr as brief

from padless.tagging.formats.cells import QuoteError, Rows, has_escaped_quote, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.reader import RowGroup, RowReader, Sentence
from padless.tagging.formats.table import TableReader, split_after_lines

COMMON_PUNCTUATION = frozenset(".,!?:;()-")


class TokenTableReader(TableReader, RowReader):
    """Reads a table with one token per row.

    A sentence ends where the sentence id changes or, if there are no ids, at a blank row.
    """

    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample)
        columns = sample.columns
        self.id_columns = _find_id_columns(sample, self.token)
        self.use_columns(columns.choose_tag_column(self.token, ignored=self.id_columns))
        self.document_column = columns.document(self.token, self.tag_index, *self.id_columns[:1])
        if self.id_columns:
            label = columns.label(self.id_columns[0])
            self.details["sentences end"] = f"where column {label} changes"
        else:
            self.details["sentences end"] = "at blank lines"
        # The column that numbers the tokens (1, 2, 3, ...), if one precedes the token column.
        before_token = (c for c in range(self.token) if c not in self.id_columns)
        self.number_column = next(
            (c for c in before_token if heuristics.is_row_number_column(columns.cells[c])), None
        )
        # A sentence's id may be in each of its rows, or only in its first row.
        ids = columns.cells[self.id_columns[0]] if self.id_columns else ()
        self.id_in_every_row = sum(a == b != "" for a, b in pairwise(ids)) > ids.count("")
        # A row with one of these as its token may be a repeated header or a document marker.
        self.reserved_words = {*self.header, *heuristics.BARE_MARKERS}
        # If the sample has no quotes, it gave no evidence about whether later cells are quoted.
        self.may_be_quoted = '"' not in sample.text and self.options.input_format in (None, "tsv")

        tags = () if self.tag_index is None else columns.cells[self.tag_index]
        self.tag_shapes = set(map(heuristics.shape, tags))  # used to tell tags from comments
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
        """Split `text` at its last sentence boundary, which is found by scanning backwards."""
        # With ids: the nearest later row that has an id, as (number of lines above it, id).
        row_below = None
        # Without ids: the number of lines down to a blank line to split after. A blank line right
        # after a document marker won't do, as the marker must be in the chunk of its sentence.
        blank_end = 0
        for lines_above, row in self.dialect.rows_backwards(text):
            if not any(row):
                if not blank_end and not self.id_columns:
                    blank_end = lines_above + 1
            elif not self.id_columns:
                if blank_end and not _starts_document(row):
                    break
                blank_end = 0
            elif not self._is_ordinary_row(row):
                row_below = None
            elif sentence_id := self._sentence_id(row):
                if row_below and row_below[1] != sentence_id:
                    return split_after_lines(text, row_below[0])
                row_below = lines_above, sentence_id
        if blank_end:
            return split_after_lines(text, blank_end)
        self.check_unfinished_sentence(text, line)
        return "", text

    def row_groups(self, text: str, line: int) -> Iterator[RowGroup]:
        rows: list[list[str]] = []
        lines: list[int] = []
        limit = self.options.max_sentence_length
        id_cells = itemgetter(*self.id_columns) if self.id_columns else None
        current_id = None
        for number, row in self._token_rows(text, line):
            ends_sentence = not row
            # For speed, look at the id only if its cells differ from those of the row above.
            if row and id_cells and (not rows or id_cells(row) != id_cells(rows[-1])):
                sentence_id = self._sentence_id(row) or current_id
                ends_sentence = sentence_id != current_id
                current_id = sentence_id
            if ends_sentence and rows:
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
        """Yield the rows that hold tokens, and an empty row wherever a sentence must end."""
        width, token, number_column = self.width, self.token, self.number_column
        lines: list[str] = []  # the lines of `text`, which are split only if they are needed
        try:
            for number, row in self.dialect.rows(text, line):
                # For speed: most tokens are alphanumeric or common punctuation, and their rows need
                # none of the slower checks.
                is_simple = (
                    len(row) == width
                    and ((word := row[token]).isalnum() or word in COMMON_PUNCTUATION)
                    and word not in self.reserved_words
                    and (token == 0 or "#" not in row[0])
                    and (number_column is None or row[number_column].isdigit())
                )
                if is_simple or self._is_ordinary_row(row := stripped(row)):
                    yield number, row
                elif (resolved := self._resolve_unusual_row(row, number)) is not None:
                    if resolved and not resolved[token]:  # In Korean or Thai, a space is a token.
                        lines = lines or text.split("\n")
                        resolved[token] = self.dialect.spaces_in(lines[number - line], token)
                    yield number, resolved
        except QuoteError as error:
            raise self.quote_error(error.args[0]) from None

    def _is_ordinary_row(self, row: list[str]) -> bool:
        """Return whether `row` is clearly a token's, and not a comment, a marker or malformed."""
        if len(row) != self.width or row[0].startswith("#"):
            return False
        token = row[self.token]
        if not token or token[0] == '"' or "\n" in token or token in self.reserved_words:
            return False
        has_valid_number = self.number_column is None or row[self.number_column].isdigit()
        return has_valid_number and not heuristics.DOCUMENT_MARKER.fullmatch(token)

    def _resolve_unusual_row(self, row: list[str], line: int) -> list[str] | None:
        """Return a token's row, or `[]` to end the sentence, or None to skip the row."""
        filled = [cell for cell in row if cell]
        if not filled:
            if self.dialect.separator == "," and len(row) == self.width + 2:
                raise self.request.error(
                    line, 'if both the token and its tag are a comma, quote them: ",",","'
                )
            return None if self.id_columns else []
        if _starts_document(row):
            self.document_starts.append(line)
        token = row[self.token] if len(row) == self.width else filled[0]
        # The header is repeated wherever files were concatenated.
        if filled == self.header or heuristics.DOCUMENT_MARKER.fullmatch(token):
            return []
        if self._is_comment(row):
            return None
        row = self.fit_to_width(row, line)
        number_column = self.number_column
        if number_column is not None and heuristics.NOT_A_WORD.fullmatch(row[number_column]):
            return None  # a range (`2-3`) or an empty node (`5.1`), as in CoNLL-U
        token = row[self.token]
        if "\n" in token:
            raise self.quote_error(line)
        if self.may_be_quoted and not self.dialect.quoted and has_escaped_quote(token):
            raise self.request.error(
                line,
                f"{brief(token)} may be quoted; set input_format=csv if it is, or "
                "input_format=columns if the quotes are part of the token",
            )
        return row

    def _is_comment(self, row: list[str]) -> bool:
        """Return whether `row` is a comment. Tokens start with # too, but their rows have a tag."""
        start = " ".join(row) if self.dialect.separator == " " else row[0]
        if start.startswith("#") and (self.number_column == 0 or " = " in start):
            return True
        if not heuristics.COMMENT.match(start):
            return False
        if self.width == 1:
            return " " in start
        if len(row) != self.width or self.tag_index is None:
            return not heuristics.is_known_tag(row[-1])
        tag = row[self.tag_index]
        if not tag:
            return True
        return not (heuristics.is_known_tag(tag) or heuristics.shape(tag) in self.tag_shapes)

    def _sentence_id(self, row: list[str]) -> list[str] | None:
        """Return the cells of the id columns, or None if the row has no sentence id."""
        if not row[self.id_columns[0]].strip(" \t"):
            return None
        return [row[c].strip(" \t") for c in self.id_columns]

    def sentence_from_rows(self, rows: list[list[str]], lines: list[int]) -> Sentence:
        if self.id_in_every_row:
            ids = [row[self.id_columns[0]] for row in rows]
            if "" in ids:
                raise self.request.error(
                    lines[ids.index("")],
                    "this row lacks its sentence id; fill in the id, or choose another "
                    "sentence_column=",
                )
        if self.number_column is not None:
            numbers = [row[self.number_column] for row in rows]
            if numbers[0] in numbers[1:]:
                raise self.request.error(
                    lines[numbers.index(numbers[0], 1)],
                    "the token numbering starts again, but no blank line or new sentence id ends "
                    "the sentence before",
                )
        tag_index = self.tag_index if self.request.tagged else None
        tags = None if tag_index is None else [row[tag_index] for row in rows]
        document = None if self.document_column is None else rows[0][self.document_column]
        return self.sentence([row[self.token] for row in rows], tags, lines, document)


def _starts_document(row: list[str]) -> bool:
    """Return whether `row` is a marker like `-DOCSTART-` or a comment like `# newdoc`."""
    is_marker = any(map(heuristics.DOCUMENT_MARKER.fullmatch, row))
    return is_marker or bool(heuristics.NEW_DOCUMENT.match(" ".join(row)))


def _find_id_columns(sample: TableSample, token: int) -> list[int]:
    """Return the columns that identify a sentence: none, `[sentence]` or `[sentence, document]`.

    The document id is included because sentence ids may start again in each document.
    """
    columns = sample.columns
    names = [name if c != token else "" for c, name in enumerate(columns.names)]
    sentence = columns.column_from_option("sentence_column")
    if sentence is None:
        sentence = heuristics.find_name(names, heuristics.SENTENCE_NAMES)
    if sentence is None:
        return _guess_id_column(sample, token)
    if set(columns.cells[sentence]) == {""} and not sample.breaks:
        cause = f"column {columns.label(sentence)} has no ids, and no blank lines end the sentences"
        raise sample.request.error(sample.line, cause)
    if not any(columns.cells[sentence]):
        return []
    document = heuristics.find_name(names, heuristics.DOCUMENT_NAMES)
    return [sentence] if document is None or "" in columns.cells[document] else [sentence, document]


def _guess_id_column(sample: TableSample, token: int) -> list[int]:
    """Guess the column of sentence ids from its content, and return `[column]` or `[]`.

    Ids repeat over a run of rows, and must give more sentences than the blank lines do.
    """
    candidates = []  # (number of runs of equal ids, column)
    for c, (name, cells) in enumerate(zip(sample.columns.names, sample.columns.cells, strict=True)):
        # A column after the token column needs a name like "id" to be considered.
        is_eligible = c < token or (c > token and heuristics.is_named(name, heuristics.ID_NAMES))
        if (
            is_eligible
            and heuristics.are_ids(cells)
            and not heuristics.is_named(name, heuristics.TAG_NAMES)
        ):
            runs = sum(1 for _ in groupby(filter(None, cells)))
            is_plausible = sample.breaks + 1 <= runs < len(cells)
            if is_plausible and not heuristics.is_row_number_column(cells):
                candidates.append((runs, c))
    if not candidates:
        return []
    runs, column = max(candidates)
    if sample.breaks and runs == sample.breaks + 1:
        return []  # the blank lines give just as many sentences
    return [column]
