"""A row of numbers for each word met lately.

A row never changes once it is written, so threads read it with no lock. When the table is full, a
new one takes its place, and the old one lasts until its last reader is done. The common words are
back within a few sentences, so choosing which words to keep would gain little.
"""

from collections.abc import Callable, Sequence
from threading import Lock

import numpy as np

from padless.nn.kernels.library import aligned_empty

BYTES = 64 << 20  # of a table; memory is taken only as its rows are written
MOST_WORDS = 50_000  # or the words themselves would outweigh narrow rows
CHARACTERS = 32  # for each row, on average; or very long words would

Fill = Callable[[list[str], np.ndarray, int], None]  # words, a table, and the first one's row


class WordCache:
    """Its tables are `[layers, rows, width]`, and `fill` writes new words' rows."""

    def __init__(self, layers: int, width: int) -> None:
        self._layers, self._width = layers, width
        self._rows = max(1, min(MOST_WORDS, BYTES // (4 * layers * width)))
        self._page = _Page(layers, self._rows, width)

    def __len__(self) -> int:
        return len(self._page.row_of)

    def look_up(self, tokens: Sequence[str], fill: Fill) -> tuple[np.ndarray, np.ndarray]:
        """A table, and each token's row in it."""
        page, words = self._page, dict.fromkeys(tokens)
        known = page.row_of
        new = [word for word in words if word not in known]
        if new and not page.add(new, fill):
            needed = max(len(words), sum(map(len, words)) // CHARACTERS + 1)
            page = _Page(self._layers, max(self._rows, needed), self._width)
            page.add(list(words), fill)
            if needed <= self._rows:  # a larger table serves this call alone
                self._page = page
        return page.table, np.fromiter(map(page.row_of.__getitem__, tokens), np.int64, len(tokens))


class _Page:
    def __init__(self, layers: int, rows: int, width: int) -> None:
        self.table = aligned_empty(layers, rows, width)
        self.row_of: dict[str, int] = {}
        self._rows, self._taken, self._characters, self._lock = rows, 0, 0, Lock()

    def add(self, words: list[str], fill: Fill) -> bool:
        """False if there is no room. Two threads may add one word, and then write equal rows."""
        count, characters = len(words), sum(map(len, words))
        with self._lock:
            first, end = self._taken, self._taken + count
            if end > self._rows or self._characters + characters > self._rows * CHARACTERS:
                return False
            self._taken, self._characters = end, self._characters + characters
        fill(words, self.table, first)
        self.row_of.update(zip(words, range(first, end), strict=True))  # only now are they found
        return True
