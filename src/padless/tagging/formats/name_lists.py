"""Lists of names, one a line, as people type them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from reprlib import repr as brief

from padless.errors import DataError
from padless.system.notices import log
from padless.tagging.formats.decoding import SAVE_AS_UTF8, TextFile
from padless.tagging.formats.reader import split_words
from padless.tagging.formats.tokenizers import LETTER, treebank

SAMPLE_LINES = 1000
LONGEST_LINE = 100_000  # characters; the csv module takes no cell that is much longer
JSON = re.compile(r"""[\[{]\s*("|$)|\[['{]""")
ALIGNING = re.compile(r"(?<=\S) {2,}(?=\d)")
IN_QUOTES = re.compile(r"^['‘“„«](.+)['’”“»]$")


def read_names(path: Path) -> Iterator[str]:
    """In a table, a row's name is its first cell with letters, since an id may come first."""
    text = TextFile(path, remedy=SAVE_AS_UTF8)
    lines = _filled_lines(text)
    first = list(islice(lines, SAMPLE_LINES))
    separator, wide, example = _separator(first), 0, ""
    for line in chain(first, lines):
        if cells := _cells(line, separator):
            name = next(filter(LETTER.search, cells), cells[0])
            if len(cells) > 1:
                wide, example = wide + 1, example or f"{brief(name)} from {brief(line)}"
            yield IN_QUOTES.sub(r"\1", name)
    if wide:
        text.notices.append(
            f"{wide} lines have several cells, and give one name each: {example}. "
            "For another column, save that one alone"
        )
    for notice in text.notices:
        log.warning("%s: %s", path, notice)


def tokens_of_name(name: str) -> list[str]:
    """As raw text is split: `Washington, D.C.` is three tokens."""
    return [
        token
        for word in split_words(name)
        for token in ([word] if word.isalnum() else _split(word))
    ]


def _split(word: str) -> list[str]:
    """As inside a sentence, where a full stop stays with its word, as in `St.`."""
    return [word[start:end] for start, end in treebank(f"{word} x")[:-1]]


def _filled_lines(text: TextFile) -> Iterator[str]:
    for number, line in enumerate(text.bare_lines(), 1):
        if len(line) > LONGEST_LINE or JSON.match(line):
            raise DataError(text.path, number, "expected one name a line, as plain text or CSV")
        if line.strip(" \t"):  # joined files have a mark each, and spaces may align the counts
            yield ALIGNING.sub("\t", line.removeprefix("\ufeff"))


def _separator(lines: list[str]) -> str:
    """A comma parts cells if it does so in nearly every line, unlike that of `Oslo, Norway`."""
    if 2 * sum("\t" in line for line in lines) < len(lines):
        for mark in ";|,":
            parting = re.compile(rf'[{mark}](?! +[^-"\d ])')
            if sum(bool(parting.search(line)) for line in lines) >= 0.8 * len(lines):
                return mark
    return "\t"


def _cells(line: str, separator: str) -> list[str]:
    cells = line.split(separator)
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [filled for cell in cells if (filled := cell.strip(" "))]
