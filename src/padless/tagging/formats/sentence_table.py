"""The reader for tables with one sentence per row, as a list or as space-separated words."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.tagging.formats.cells import QuoteError, stripped
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.list_cells import is_list, parse_list
from padless.tagging.formats.reader import Sentence, split_words
from padless.tagging.formats.table import TableReader, split_after_lines


def holds_sentences(sample: TableSample) -> bool:
    """Guess whether each cell of the token column is a whole sentence, rather than one token.

    A token may contain spaces too, but most tokens don't.
    """
    token = sample.columns.token()
    cells = sample.columns.cells[token]
    if any(map(is_list, cells)) and sum(cell[:1] == "[" for cell in cells) >= len(cells) / 2:
        return True
    lengths = [len(split_words(cell)) for cell in cells]
    if not cells or sum(length > 1 for length in lengths) < len(cells) / 2:
        return False
    # Most cells have several words. They are sentences if another column has several tags per cell.
    others = (other for c, other in enumerate(sample.columns.cells) if c != token)
    if any(sum(len(tags_in(cell)) > 1 for cell in other) >= len(cells) / 2 for other in others):
        return True
    if sample.breaks:  # blank lines separate the sentences, so the rows are tokens
        return False
    is_named = bool(sample.header or sample.request.options.token_column)
    return sum(lengths) > 3 * len(cells) or (is_named and not sample.request.tagged)


class SentenceTableReader(TableReader):
    """Reads a table in which each row is a sentence: one cell of tokens, and one cell of tags."""

    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample)
        self.use_columns(sample.columns.choose_tag_column(self.token))
        self.document_column = sample.columns.document(self.token, self.tag_index)
        self.details["sentences end"] = "with each row"
        self.tokens_are_lists = any(map(is_list, sample.columns.cells[self.token]))
        if not self.tokens_are_lists:
            self.notices.append(f"column {self.details['token column']} is split at spaces")

    def split(self, text: str, line: int) -> tuple[str, str]:
        for lines_above, _ in self.dialect.rows_backwards(text):
            if lines_above:
                return split_after_lines(text, lines_above)
        self.check_unfinished_sentence(text, line)
        return "", text

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        try:
            for number, row in self.dialect.rows(text, line):
                row = stripped(row)
                # Skip blank rows, and the repeated headers of concatenated files.
                if any(row) and [cell for cell in row if cell] != self.header:
                    yield self._sentence_from_row(self.fit_to_width(row, number), number)
        except QuoteError as error:
            raise self.quote_error(error.args[0]) from None

    def _sentence_from_row(self, row: list[str], line: int) -> Sentence:
        cell = row[self.token]
        if self.tokens_are_lists:
            tokens = self._parse_list(cell, line)
        else:
            tokens = split_words(cell.replace("\n", " "))
        document = None if self.document_column is None else row[self.document_column]
        if self.tag_index is None or not self.request.tagged:
            return self.sentence(tokens, None, [line], document)
        cell = row[self.tag_index]
        tags = self._parse_list(cell, line) if cell.startswith("[") else tags_in(cell)
        return self.sentence(tokens, tags, [line], document)

    def _parse_list(self, cell: str, line: int) -> list[str]:
        try:
            return parse_list(cell)
        except ValueError:
            cause = f"{brief(cell)} is not a list of quoted strings or whole numbers"
            if " ... " in cell:
                cause += "; NumPy shortens long arrays with '...', so export them as lists"
            raise self.request.error(line, cause) from None


def tags_in(cell: str) -> list[str]:
    """Split a cell into tags at spaces (`O B-PER`), or else at commas (`O,B-PER` or `O, B-PER`).

    A comma that stands alone is a tag, as in the Penn Treebank.
    """
    words = split_words(cell.replace("\n", " "))
    if len(words) > 1 and not all(word.endswith(",") and word != "," for word in words[:-1]):
        return words
    return words if cell in ("", ",") else cell.split(",")
