"""Reading gazetteers: lists with one name per line, typed by hand or saved from a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from reprlib import repr as brief

from padless.errors import DataError
from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.formats.decoding import SAVE_AS_UTF8, TextFile
from padless.tagging.formats.reader import split_words
from padless.tagging.formats.treebank import treebank

LETTER = re.compile(r"[^\W\d_]")
SAMPLE_LINES = 1000  # the separator is guessed from this many lines
MAX_LINE_LENGTH = 100_000  # characters; the csv module rejects cells that are much longer
JSON_START = re.compile(r"""[\[{]\s*("|$)|\[['{]""")
SPACES_BEFORE_NUMBER = re.compile(r"(?<=\S) {2,}(?=\d)")  # as in `Oslo    42`
IN_QUOTES = re.compile(r"^['‘“„«](.+)['’”“»]$")


def read_names(path: Path) -> Iterator[str]:
    """Yield the names in a file. In a table, take a row's first cell with letters, not an id."""
    file = TextFile(path, remedy=SAVE_AS_UTF8)
    lines = _non_blank_lines(file)
    sample = list(islice(lines, SAMPLE_LINES))
    separator = _guess_separator(sample)
    multi_cell_lines = 0
    example = ""
    for line in chain(sample, lines):
        if cells := _split_cells(line, separator):
            name = next(filter(LETTER.search, cells), cells[0])
            if len(cells) > 1:
                multi_cell_lines += 1
                if not example:
                    example = f"{brief(name)} from {brief(line)}"
            yield IN_QUOTES.sub(r"\1", name)
    if multi_cell_lines:
        file.notices.append(
            f"found several cells in {counted(multi_cell_lines, 'line')}, and took one name per "
            f"line: {example}. To use another column, save that column in a file of its own"
        )
    for notice in file.notices:
        log.warning("%s: %s", path, notice)


def tokens_of_name(name: str) -> list[str]:
    """Tokenize a name as raw text is tokenized: `Washington, D.C.` is three tokens."""
    return [
        token
        for word in split_words(name)
        for token in ([word] if word.isalnum() else _tokenize_word(word))
    ]


def _tokenize_word(word: str) -> list[str]:
    """Tokenize `word` with a dummy word after it, so that a final period stays, as in `St.`."""
    return treebank(f"{word} x")[:-1]


def _non_blank_lines(file: TextFile) -> Iterator[str]:
    """Yield the lines that are not blank. Raise if one is very long or looks like JSON."""
    for number, line in enumerate(file.bare_lines(), 1):
        if len(line) > MAX_LINE_LENGTH or JSON_START.match(line):
            raise DataError(file.path, number, "expected one name a line, as plain text or CSV")
        if line.strip(" \t"):
            # Concatenated files may each start with a byte order mark. Spaces that align a column
            # of numbers count as a tab.
            yield SPACES_BEFORE_NUMBER.sub("\t", line.removeprefix("\ufeff"))


def _guess_separator(lines: list[str]) -> str:
    """Return `;`, `|` or `,` if it separates cells in nearly all lines, and otherwise a tab.

    A separator followed by a space and a word doesn't count, so `Oslo, Norway` is one name.
    """
    if 2 * sum("\t" in line for line in lines) < len(lines):
        for separator in ";|,":
            between_cells = re.compile(rf'[{separator}](?! +[^-"\d ])')
            if sum(bool(between_cells.search(line)) for line in lines) >= 0.8 * len(lines):
                return separator
    return "\t"


def _split_cells(line: str, separator: str) -> list[str]:
    """Return the non-empty cells of `line`, without the spaces around them."""
    cells = line.split(separator)
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [content for cell in cells if (content := cell.strip(" "))]
