"""Lists of names, one a line, as people type them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from reprlib import repr as brief
from statistics import mode

from padless.errors import DataError
from padless.formats.decoding import SAVE_AS_UTF8, Text
from padless.formats.reader import words
from padless.system.notices import log

SAMPLE_LINES = 1000
LONGEST_LINE = 100_000  # characters; the csv module takes no cell that is much longer
LETTER = re.compile(r"[^\W\d_]")


def read_names(path: Path) -> Iterator[str]:
    """If the file is a table, the names are in its first column of words."""
    text = Text(path, remedy=SAVE_AS_UTF8)
    lines = _filled_lines(text)
    first = list(islice(lines, SAMPLE_LINES))
    separator = _separator(first)
    rows = [_cells(line, separator) for line in first]
    column = _name_column(rows)
    if any(sum(map(bool, row)) > 1 for row in rows):
        start = next(row[column] for row in rows if row[column:])
        text.notices.append(f"the names are all of column {column + 1}, from {brief(start)} on")
    for notice in text.notices:
        log.warning("%s: %s", path, notice)
    for row in chain(rows, (_cells(line, separator) for line in lines)):
        yield from filter(None, row[column : column + 1])


def tokens_of_name(name: str) -> list[str]:
    """As raw text is split: `Washington, D.C.` is three tokens."""
    return [token for word in words(name) for token in ([word] if word.isalnum() else _split(word))]


def _split(word: str) -> list[str]:
    # Which letters they are matters only around an apostrophe, so most words share a pattern.
    pattern = word if "'" in word or "’" in word else LETTER.sub("a", word)
    return [word[start:end] for start, end in _spans(pattern)]


@lru_cache(maxsize=1 << 16)
def _spans(word: str) -> list[tuple[int, int]]:
    from padless.formats.raw_text import split_word  # NLTK is slow to import

    return split_word(word)


def _filled_lines(text: Text) -> Iterator[str]:
    for number, line in enumerate(text.bare_lines(), 1):
        if len(line) > LONGEST_LINE or line.startswith(('["', '{"')):
            raise DataError(text.path, number, "expected one name a line, as plain text or CSV")
        if line.strip(" \t"):
            yield line


def _separator(lines: list[str]) -> str:
    """A comma parts cells if it does so in nearly every line, unlike that of `Oslo, Norway`."""
    if 2 * sum("\t" in line for line in lines) < len(lines):
        for mark in ";,":
            parting = re.compile(rf"{mark}(?! +[^-\d ])")
            if sum(bool(parting.search(line)) for line in lines) >= 0.8 * len(lines):
                return mark
    return "\t"


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return [cell.strip(" ") for cell in cells]


def _name_column(rows: list[list[str]]) -> int:
    """Ids or counts may stand before the names."""
    columns = (next((n for n, cell in enumerate(row) if LETTER.search(cell)), 0) for row in rows)
    return mode(columns) if rows else 0
