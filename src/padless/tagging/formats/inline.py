"""Readers for one sentence per line: plain tokens, or tokens joined to tags as in `word/TAG`."""

from collections.abc import Iterator
from reprlib import repr as brief

from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.column_choice import ColumnChooser
from padless.tagging.formats.reader import Reader, ReadRequest, Sentence, split_words

JOINERS = "/_|\\#:^"  # the characters that may join a word to its tag
MAX_LAYERS = 10  # the most tags on one word; `word/POS/ENTITY` has two layers


def find_joiner(request: ReadRequest, lines: list[str]) -> str | None:
    """Return the character that joins most words in `lines` to a tag, or None."""
    for joiner in request.options.separator or JOINERS:
        items = _sample_items(lines, joiner)
        parts = [item.rpartition(joiner) for item in items]
        tags = [tag for token, _, tag in parts if token and tag]
        needed = len(items) * (0.6 if heuristics.are_known_tags(tags) else 0.9)
        enough = len(tags) >= max(needed, 1 if request.tagged else 2)
        if enough and heuristics.could_be_tags(tags, expected=request.tagged):
            return joiner
    return None


class LineReader(Reader):
    """Reads one untagged sentence per line, with spaces or tabs between its tokens."""

    format = "lines"

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        for number, content in enumerate(text.split("\n"), line):
            if tokens := split_words(content):
                yield self.sentence(tokens, None, [number])


class SlashReader(Reader):
    """Reads one sentence of `word/TAG` items per line. `joiner` may be another character than `/`.

    Items are split from the right, so a token may contain the joiner, as in `1/2/NUM`.
    """

    format = "slash"

    def __init__(self, request: ReadRequest, lines: list[str], joiner: str) -> None:
        super().__init__(request)
        self.joiner = joiner
        self.details["separator"] = joiner
        items = _sample_items(lines, joiner)
        # Assume several layers of tags, as in word/POS/ENTITY, only if 90% of the items have them.
        joiner_counts = sorted(item[1:].count(joiner) for item in items)
        self.layers = 1
        if len(joiner_counts) > 1:
            self.layers = min(max(joiner_counts[len(joiner_counts) // 10], 1), MAX_LAYERS)
        split_items = (item.rsplit(joiner, self.layers) for item in items)
        rows = [row for row in split_items if len(row) > self.layers]
        cells = [[row[column] for row in rows] for column in range(self.layers + 1)]
        columns = ColumnChooser(request, 1, [""] * len(cells), cells)
        self.token = columns.column_from_option("token_column") or 0
        self.use_columns(columns.choose_tag_column(self.token))

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        tag_index = self.tag_index if self.request.tagged else None
        for number, content in enumerate(text.split("\n"), line):
            rows = [item.rsplit(self.joiner, self.layers) for item in split_words(content)]
            if not rows or _is_comment(content, self.joiner):
                continue
            shortest = min(rows, key=len)
            if len(shortest) <= self.layers:
                expected = self.joiner.join(["word"] + ["TAG"] * self.layers)
                cause = f"{brief(self.joiner.join(shortest))} is not of the form {expected}"
                advice = "if the format was misdetected, set separator= or input_format="
                raise self.request.error(number, f"{cause}; {advice}")
            tags = None if tag_index is None else [row[tag_index] for row in rows]
            yield self.sentence([row[self.token] for row in rows], tags, [number])


def _is_comment(line: str, joiner: str) -> bool:
    """Return whether `line` starts with "# " and, unlike a sentence, has no tag at its end."""
    return line.startswith("# ") and joiner not in split_words(line)[-1][1:]


def _sample_items(lines: list[str], joiner: str) -> list[str]:
    """Return the first space-separated items outside comments, as a sample for detection."""
    text = " ".join(line for line in lines if not _is_comment(line, joiner))
    return split_words(text[:200_000])[:5000]
