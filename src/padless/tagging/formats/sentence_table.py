"""Tables with a row for each sentence, whose cells hold lists or words separated by spaces."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.tagging.formats.cells import QuoteError, stripped
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.list_cells import is_list, parse_list
from padless.tagging.formats.reader import Sentence, split_words
from padless.tagging.formats.table import TableReader, split_after_lines


def holds_sentences(sample: TableSample) -> bool:
    """Whether each token cell is a sentence. A token may hold spaces too, but most don't."""
    token = sample.columns.token()
    cells = sample.columns.cells[token]
    if any(map(is_list, cells)) and sum(cell[:1] == "[" for cell in cells) >= len(cells) / 2:
        return True
    lengths = [len(split_words(cell)) for cell in cells]
    if not cells or sum(length > 1 for length in lengths) < len(cells) / 2:
        return False
    others = (other for c, other in enumerate(sample.columns.cells) if c != token)
    if any(sum(len(tags_in(cell)) > 1 for cell in other) >= len(cells) / 2 for other in others):
        return True
    is_named = bool(sample.header or sample.request.options.token_column)
    long = sum(lengths) > 3 * len(cells) or (is_named and not sample.request.tagged)
    return long and not sample.breaks


class SentenceTableReader(TableReader):
    def __init__(self, sample: TableSample) -> None:
        super().__init__(sample)
        self.adopt(sample.columns.choose(self.token))
        self.document = sample.columns.document(self.token, self.tag_index)
        self.details["sentences end"] = "with each row"
        self.bracketed = any(map(is_list, sample.columns.cells[self.token]))
        if not self.bracketed:
            self.notices.append(f"column {self.details['token column']} is split at spaces")

    def split(self, text: str, line: int) -> tuple[str, str]:
        for above, _ in self.dialect.rows_backwards(text):
            if above:
                return split_after_lines(text, above)
        self.refuse_if_endless(text, line)
        return "", text

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        try:
            for number, row in self.dialect.rows(text, line):
                row = stripped(row)
                if any(row) and [cell for cell in row if cell] != self.header:
                    yield self._sentence(self.fitted(row, number), number)
        except QuoteError as error:
            raise self.bad_quotes(error.args[0]) from None

    def _sentence(self, row: list[str], line: int) -> Sentence:
        cell = row[self.token]
        tokens = self._list(cell, line) if self.bracketed else split_words(cell.replace("\n", " "))
        document = None if self.document is None else row[self.document]
        if self.tag_index is None or not self.request.tagged:
            return self.sentence(tokens, None, [line], document)
        cell = row[self.tag_index]
        tags = self._list(cell, line) if cell.startswith("[") else tags_in(cell)
        return self.sentence(tokens, tags, [line], document)

    def _list(self, cell: str, line: int) -> list[str]:
        try:
            return parse_list(cell)
        except ValueError:
            cause = f"{brief(cell)} is not a list of quoted strings or whole numbers"
            if " ... " in cell:
                cause += "; NumPy shortens long arrays with '...', so export them as lists"
            raise self.request.error(line, cause) from None


def tags_in(cell: str) -> list[str]:
    """Tags separated by spaces, or else by commas. A comma may also be a tag."""
    spaced = split_words(cell.replace("\n", " "))
    if len(spaced) > 1 and not all(tag.endswith(",") and tag != "," for tag in spaced[:-1]):
        return spaced
    return spaced if cell in ("", ",") else cell.split(",")
