"""Reading pretrained word vectors from GloVe, word2vec or fastText text files, plain or gzipped."""

import math
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import torch

from padless.errors import DataError
from padless.system.notices import log, progress_bar
from padless.system.plural import counted
from padless.tagging.corpus.cache import Entry, cached_file
from padless.tagging.formats.decoding import SAVE_AS_UTF8, TextFile
from padless.tagging.pretrained.vectors import WordVectors

Line = tuple[int, bytes]  # A line's number, counted from 1, and its content.


def load_word_vectors(path: Path, max_words: int | None = None) -> WordVectors:
    """Load a file's first `max_words` vectors, or all. The parsed table is cached on disk."""
    entry = cached_file(path, max_words, lambda: _parse_file(path, max_words))
    for notice in entry["notices"]:
        log.warning("%s: %s", path, notice)
    return WordVectors(entry["table"], entry["words"], path.name)


def _parse_file(path: Path, max_words: int | None) -> Entry:
    """Read the file a line at a time, into its words, a `[words, width]` table and any warnings."""
    # word2vec truncates long words in the middle of a UTF-8 character. Replace the invalid bytes,
    # so that a few broken words don't make a large file unreadable.
    text = TextFile(path, remedy=SAVE_AS_UTF8, errors="replace")
    lines = _nonempty_lines(text)
    first_lines = list(islice(lines, 100))
    if not first_lines:
        raise DataError(
            path,
            None,
            "there are no vectors in this file; expected a word and its numbers on each line",
        )
    header_count, width = _detect_shape(first_lines)
    if header_count is not None:
        del first_lines[0]
    if not width:
        cause = "expected a word and then its numbers, as in a GloVe or word2vec text file"
        raise DataError(path, 1, cause)

    words = []
    values = array("f")
    line_number = 1
    rows = islice(chain(first_lines, lines), max_words)
    with progress_bar(f"reading {path.name}", iterable=rows, total=header_count) as bar:
        for line_number, line in bar:
            word, *cells = line.rsplit(None, width)  # Split from the right: a word may hold spaces.
            if len(cells) == width - 1 and line[:1].isspace():  # The word is empty, or a space.
                word, cells = b"", line.split()
            word = word.lstrip()
            try:
                row = array("f", map(float, cells))
            except ValueError:
                row = array("f")  # The width check below reports the line.
            if len(row) != width or (b" " in word and _has_extra_values(line, width)):
                raise DataError(path, line_number, _wrong_width_message(line, width))
            if not math.isfinite(sum(row)):
                raise DataError(
                    path, line_number, "a value is not a finite number; fix or remove this vector"
                )
            words.append(word.decode())
            values.extend(row)
    contradicts_header = header_count not in (None, len(words)) and len(words) != max_words
    if not words or contradicts_header:
        promised = counted(header_count or 0, "word")
        cause = f"the header promises {promised}, but the file ends after {len(words):,}"
        raise DataError(path, line_number, cause)
    table = torch.frombuffer(values, dtype=torch.float32).view(len(words), width)
    if undecodable := sum("\ufffd" in word for word in words):
        text.notices.append(
            f"found {counted(undecodable, 'word')} with bytes that aren't {text.encoding}; "
            "the vector of such a word matches no token"
        )
    return {"words": words, "table": table, "notices": text.notices}


def _nonempty_lines(text: TextFile) -> Iterator[Line]:
    """Yield lines as UTF-8 bytes. Unlike `str.split`, `bytes.split` keeps no-break spaces."""
    for line_number, line in enumerate(text.bare_lines(), 1):
        if content := line.encode().rstrip():
            yield line_number, content


def _detect_shape(first_lines: list[Line]) -> tuple[int | None, int]:
    """Return the header's number of words (None if there is no header) and the vectors' width."""
    cells = first_lines[0][1].split()
    if len(cells) == 2 and all(cell.isdigit() for cell in cells):
        return int(cells[0]), int(cells[1])
    # With no header, take the commonest width. A line with an empty word would seem one too short.
    all_lines = [line for _, line in first_lines]
    lines_with_words = [line for line in all_lines if not line[:1].isspace()]
    widths = [_count_trailing_numbers(line) for line in lines_with_words or all_lines]
    return None, max(widths, key=widths.count)


def _count_trailing_numbers(line: bytes) -> int:
    """Return how many numbers end the line. The first field is the word, so it never counts."""
    count = 0
    with suppress(ValueError):
        for cell in reversed(line.split()[1:]):
            float(cell)
            count += 1
    return count


def _has_extra_values(line: bytes, width: int) -> bool:
    """Return True if a line has too many values, as opposed to a word that ends in an integer.

    With a width of 2, `route 66 0.1 0.2` is the word "route 66". `route 0.6 0.1 0.2` is an error.
    """
    return _count_trailing_numbers(line) > width and not line.split()[-width - 1].isdigit()


def _wrong_width_message(line: bytes, width: int) -> str:
    return (
        f"expected a word and {counted(width, 'number')}, found {_count_trailing_numbers(line)}. "
        "Is the file cut short, or in a binary format?"
    )
