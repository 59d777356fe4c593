"""GloVe, word2vec and fastText text files, plain or gzipped, read a line at a time."""

import math
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import torch

from padless.errors import DataError
from padless.system.notices import log, progress_bar
from padless.tagging.corpus.cache import Entry, cached_file
from padless.tagging.formats.decoding import SAVE_AS_UTF8, TextFile
from padless.tagging.pretrained.vectors import WordVectors

Line = tuple[int, bytes]


def load_word_vectors(path: Path, max_words: int | None = None) -> WordVectors:
    entry = cached_file(path, max_words, lambda: _read(path, max_words))
    for notice in entry["notices"]:
        log.warning("%s: %s", path, notice)
    return WordVectors(entry["table"], entry["words"], path.name)


def _read(path: Path, max_words: int | None) -> Entry:
    # word2vec cuts long words inside a character, and a few such mustn't spoil a large file.
    text = TextFile(path, remedy=SAVE_AS_UTF8, errors="replace")
    lines = _lines(text)
    first = list(islice(lines, 100))
    if not first:
        raise DataError(path, None, "there are no vectors in this file")
    promised, width = _header(first)
    if promised is not None:
        del first[0]
    if not width:
        cause = "expected a word and then its numbers, as in a GloVe or word2vec text file"
        raise DataError(path, 1, cause)

    words, values, number = [], array("f"), 1
    rows = islice(chain(first, lines), max_words)
    with progress_bar(f"reading {path.name}", iterable=rows, total=promised) as bar:
        for number, line in bar:
            word, *cells = line.rsplit(None, width)  # from the right: a word may hold spaces
            if len(cells) == width - 1 and line[:1].isspace():  # the word is empty, or a space
                word, cells = b"", line.split()
            word = word.lstrip()
            try:
                row = array("f", map(float, cells))
            except ValueError:
                row = array("f")
            if len(row) != width or (b" " in word and _too_wide(line, width)):
                raise DataError(path, number, _fault(line, width))
            if not math.isfinite(sum(row)):
                raise DataError(path, number, "a value is not a finite number")
            words.append(word.decode())
            values.extend(row)
    if not words or (promised not in (None, len(words)) and len(words) != max_words):
        cause = f"the header promises {promised} words, but the file ends after {len(words)}"
        raise DataError(path, number, cause)
    table = torch.frombuffer(values, dtype=torch.float32).view(len(words), width)
    if undecodable := sum("\ufffd" in word for word in words):
        text.notices.append(f"{undecodable} words aren't {text.encoding}, so they match nothing")
    return {"words": words, "table": table, "notices": text.notices}


def _lines(text: TextFile) -> Iterator[Line]:
    """As UTF-8 bytes, which split at ASCII white space only."""
    for number, line in enumerate(text.bare_lines(), 1):
        if content := line.encode().rstrip():
            yield number, content


def _header(first: list[Line]) -> tuple[int | None, int]:
    """How many words the file promises, if it says, and the width of its vectors."""
    cells = first[0][1].split()
    if len(cells) == 2 and all(cell.isdigit() for cell in cells):
        return int(cells[0]), int(cells[1])
    with_words = [line for _, line in first if not line[:1].isspace()]
    widths = [_numbers_at_end(line) for line in with_words or [line for _, line in first]]
    return None, max(widths, key=widths.count)


def _numbers_at_end(line: bytes) -> int:
    count = 0
    with suppress(ValueError):
        for cell in reversed(line.split()[1:]):
            float(cell)
            count += 1
    return count


def _too_wide(line: bytes, width: int) -> bool:
    """`route 66 0.1 0.2` may be a word with a space, but `route 0.6 0.1 0.2` is a fault."""
    return _numbers_at_end(line) > width and not line.split()[-width - 1].isdigit()


def _fault(line: bytes, width: int) -> str:
    found = f"expected a word and {width} numbers, found {_numbers_at_end(line)}"
    return f"{found}. Is the file cut short, or in a binary format?"
