"""A thread-safe cache of bounded size, with a row of floats for each recently seen word.

A row never changes once it is written, so threads read it without a lock. When the table is full,
an empty one replaces it, and the old one is freed once no thread is reading it. Frequent words are
back within a few sentences, so an eviction policy such as LRU would gain little.
"""

from collections.abc import Callable, Sequence
from itertools import filterfalse
from threading import Lock

from padless.nn.kernels.inference import Table
from padless.nn.kernels.library import aligned_empty

MAX_TABLE_BYTES = 64 << 20  # 64 MiB. The system commits this memory only as rows are written.
# These two limits bound the memory of the keys: the number of words, which matters when rows are
# small, and the characters per row on average, which matters when words are very long.
MAX_WORDS = 50_000
CHARACTERS_PER_ROW = 32

# `fill(words, table, rows)` computes a row for each word, and writes them to the `rows` of `table`.
Fill = Callable[[list[str], Table, range], None]


class WordCache:
    """Maps words to rows of an fp32 table `[layers, rows, width]`.

    The compiled predictor stores each word's input to the LSTM's gates here. `layers` counts the
    linear layers that produce those inputs: one for each of the LSTM's two directions.
    """

    def __init__(self, layers: int, width: int) -> None:
        self._layers = layers
        self._width = width
        self._capacity = max(1, min(MAX_WORDS, MAX_TABLE_BYTES // (4 * layers * width)))  # rows
        self._page = _Page(layers, self._capacity, width)

    def __len__(self) -> int:
        return len(self._page.row_of)

    def look_up(self, tokens: Sequence[str], fill: Fill) -> tuple[Table, list[int]]:
        """Return a table, and each token's row in it. `fill` computes uncached words' rows."""
        page = self._page  # Read this once, since another thread may replace it.
        new_words = [*dict.fromkeys(filterfalse(page.row_of.__contains__, tokens))]  # each one once
        if new_words and not page.add(new_words, fill):
            # The page is full, so start a new one that can hold all the words of this call.
            words = dict.fromkeys(tokens)
            rows_needed = max(len(words), sum(map(len, words)) // CHARACTERS_PER_ROW + 1)
            page = _Page(self._layers, max(self._capacity, rows_needed), self._width)
            page.add(list(words), fill)
            if rows_needed <= self._capacity:  # An oversized page is used for this call only.
                self._page = page
        return page.table, [*map(page.row_of.__getitem__, tokens)]


class _Page:
    """One append-only table, and the mapping from words to its rows."""

    def __init__(self, layers: int, rows: int, width: int) -> None:
        self.table = Table(aligned_empty(layers, rows, width))
        self.row_of: dict[str, int] = {}
        self._capacity = rows
        self._used_rows = 0
        self._used_characters = 0
        self._lock = Lock()

    def add(self, words: list[str], fill: Fill) -> bool:
        """Reserve and fill rows for `words`. Return False, and add nothing, if they don't fit.

        Two threads may add the same word. That is harmless, since they write equal rows.
        """
        count, characters = len(words), sum(map(len, words))
        with self._lock:
            first, end = self._used_rows, self._used_rows + count
            total_characters = self._used_characters + characters
            if end > self._capacity or total_characters > self._capacity * CHARACTERS_PER_ROW:
                return False
            self._used_rows = end
            self._used_characters = total_characters
        rows = range(first, end)
        fill(words, self.table, rows)
        # Publish the words last, so that no other thread finds a row that isn't filled yet.
        self.row_of.update(zip(words, rows, strict=True))
        return True
