"""Tables with a row for each sentence, whose cells hold lists."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.data.readers.cells import QuoteError, is_list, parse_list
from padless.data.readers.reader import Sentence, words
from padless.data.readers.sample import Sample
from padless.data.readers.table import TableReader, cut


def holds_sentences(sample: Sample) -> bool:
    """Whether the token cells are lists, or words that are matched by as many tags."""
    columns = sample.columns
    token = columns.token()
    cells = columns.cells[token]
    if sum(is_list(cell) and not cell[1:-1].isdigit() for cell in cells) > len(cells) / 2:
        return True
    lengths = [len(words(cell)) for cell in cells]
    if sum(length > 1 for length in lengths) < len(cells) / 2 or not cells:
        return False
    others = [other for c, other in enumerate(columns.cells) if c != token]
    if any(sum(len(_tags(cell)) > 1 for cell in other) >= len(cells) / 2 for other in others):
        return True
    return bool(sample.header) and not sample.breaks and not sample.request.tagged


class ListTableReader(TableReader):
    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.tag = sample.columns.tag(self.token, self)
        self.bracketed = any(map(is_list, sample.columns.cells[self.token]))
        self.details["sentences end"] = "with each row"

    def split(self, text: str, line: int) -> tuple[str, str]:
        for above, _ in self.dialect.rows_backwards(text):
            return cut(text, above)
        self.refuse_if_endless(text, line)
        return "", text

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        try:
            for number, row in self.rows(text, line):
                row = [cell.strip(" \t") for cell in row]
                if any(row) and [cell for cell in row if cell] != self.header:
                    yield self._sentence(self.fitted(row, number), number)
        except QuoteError as error:
            raise self.bad_quotes(error.args[0]) from None

    def _sentence(self, row: list[str], line: int) -> Sentence:
        cell = row[self.token]
        tokens = self._list(cell, line) if self.bracketed else words(cell.replace("\n", " "))
        if self.tag is None:
            return self.sentence(tokens, None, [line])
        cell = row[self.tag]
        tags = self._list(cell, line) if cell.startswith("[") else _tags(cell)
        return self.sentence(tokens, tags, [line])

    def _list(self, cell: str, line: int) -> list[str]:
        try:
            items = parse_list(cell)
            "".join(items).encode()  # an escape may stand for half a character
        except ValueError:
            cause = f"{brief(cell)} is not a list of quoted strings or whole numbers"
            if " ... " in cell:
                cause += "; NumPy shortens long arrays with '...', so export them as lists"
            raise self.request.error(line, cause) from None
        return items


def _tags(cell: str) -> list[str]:
    """Tags separated by spaces or else by commas. A comma may also be a tag."""
    spaced = words(cell)
    if len(spaced) > 1 and not all(tag.endswith(",") and tag != "," for tag in spaced[:-1]):
        return spaced
    return spaced if cell in ("", ",") else cell.split(",")
