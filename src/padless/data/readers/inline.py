"""A sentence on each line: plain tokens, or tokens joined to their tags as in `word/TAG`."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.data.readers import clues
from padless.data.readers.choice import Columns
from padless.data.readers.reader import Reader, Request, Sentence, words

SEPARATORS = "/_|\\#:^"


def find_separator(request: Request, lines: list[str]) -> str | None:
    """The mark that joins nearly every word to a tag, if there is one."""
    items = _items(lines)
    for separator in request.options.separator or SEPARATORS:
        pairs = [item.rpartition(separator) for item in items]
        tags = [tag for token, _, tag in pairs if token and tag]
        needed = len(items) * (0.6 if clues.are_known_tags(tags) else 0.9)
        if len(tags) >= needed and clues.could_be_tags(tags, request.tagged):
            return separator
    return None


class LineReader(Reader):
    format = "lines"

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for number, content in enumerate(text.split("\n"), line):
            if tokens := words(content):
                yield self.sentence(tokens, None, [number])


class SlashReader(Reader):
    """Words are split from the right, so a token may hold the separator, as in `1/2/NUM`."""

    format = "slash"

    def __init__(self, request: Request, lines: list[str], separator: str) -> None:
        super().__init__(request)
        self.separator = separator
        self.details["separator"] = separator
        items = _items(lines)
        # There are further layers, as in word/POS/ENTITY, only if nearly all words have them.
        counts = sorted(item[1:].count(separator) for item in items)
        self.width = 1 + max(1, counts[len(counts) // 10] if len(counts) > 1 else 1)
        rows = [item.rsplit(separator, self.width - 1) for item in items]
        cells = [[row[c] for row in rows if len(row) == self.width] for c in range(self.width)]
        columns = Columns(request, 1, [""] * self.width, cells)
        self.token = columns.chosen("token_column") or 0
        self.tag = columns.tag(self.token, self)

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for number, content in enumerate(text.split("\n"), line):
            if _is_remark(content, self.separator):
                continue
            if rows := [item.rsplit(self.separator, self.width - 1) for item in words(content)]:
                if len(short := min(rows, key=len)) < self.width:
                    form = self.separator.join(["word", *["TAG"] * (self.width - 1)])
                    cause = f"{brief(self.separator.join(short))} is not of the form {form}"
                    raise self.request.error(number, f"{cause}; see separator= and input_format=")
                tags = None if self.tag is None else [row[self.tag] for row in rows]
                yield self.sentence([row[self.token] for row in rows], tags, [number])


def _is_remark(line: str, separator: str = "/") -> bool:
    """A # with no tag opens a comment."""
    return line.startswith("# ") and separator not in words(line)[-1][1:]


def _items(lines: list[str]) -> list[str]:
    return [item for line in lines if not _is_remark(line) for item in words(line)][:5000]
