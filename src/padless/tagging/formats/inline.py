"""A sentence on each line: plain tokens, or tokens joined to their tags as in `word/TAG`."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.column_choice import ColumnChooser
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence, split_words

JOINERS = "/_|\\#:^"
MAX_LAYERS = 10


def find_joiner(request: ReadRequest, lines: list[str]) -> str | None:
    """The mark that joins nearly every word to a tag, if there is one."""
    for joiner in request.options.separator or JOINERS:
        items = _items(lines, joiner)
        parts = [item.rpartition(joiner) for item in items]
        tags = [tag for token, _, tag in parts if token and tag]
        needed = len(items) * (0.6 if heuristics.are_known_tags(tags) else 0.9)
        enough = len(tags) >= max(needed, 1 if request.tagged else 2)
        if enough and heuristics.could_be_tags(tags, expected=request.tagged):
            return joiner
    return None


class LineReader(Reader):
    format = "lines"

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for number, content in enumerate(text.split("\n"), line):
            if tokens := split_words(content):
                yield self.sentence(tokens, None, [number])


class SlashReader(Reader):
    """Words are split from the right, so a token may hold the joiner, as in `1/2/NUM`."""

    format = "slash"

    def __init__(self, request: ReadRequest, lines: list[str], joiner: str) -> None:
        super().__init__(request)
        self.joiner = self.details["separator"] = joiner
        items = _items(lines, joiner)
        # There are several layers, as in word/POS/ENTITY, only if nearly all words have them.
        counts = sorted(item[1:].count(joiner) for item in items)
        self.layers = min(max(counts[len(counts) // 10], 1), MAX_LAYERS) if len(counts) > 1 else 1
        rows = [row for item in items if len(row := item.rsplit(joiner, self.layers)) > self.layers]
        cells = [[row[c] for row in rows] for c in range(self.layers + 1)]
        columns = ColumnChooser(request, 1, [""] * len(cells), cells)
        self.token = columns.chosen("token_column") or 0
        self.adopt(columns.choose(self.token))

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tag = self.tag_index if self.request.tagged else None
        for number, content in enumerate(text.split("\n"), line):
            rows = [item.rsplit(self.joiner, self.layers) for item in split_words(content)]
            if not rows or _is_comment(content, self.joiner):
                continue
            if len(shortest := min(rows, key=len)) <= self.layers:
                form = self.joiner.join(["word", *["TAG"] * self.layers])
                cause = f"{brief(self.joiner.join(shortest))} is not of the form {form}"
                raise self.request.error(number, f"{cause}; see separator= and input_format=")
            tags = None if tag is None else [row[tag] for row in rows]
            yield self.sentence([row[self.token] for row in rows], tags, [number])


def _is_comment(line: str, joiner: str) -> bool:
    """A line that starts with # and ends with a tag is a sentence."""
    return line.startswith("# ") and joiner not in split_words(line)[-1][1:]


def _items(lines: list[str], joiner: str) -> list[str]:
    """The first words of the file, enough to judge by."""
    text = " ".join(line for line in lines if not _is_comment(line, joiner))
    return split_words(text[:200_000])[:5000]
