"""Word normalization, and the features of a word's spelling: its prefixes, suffixes and shape."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain

DIGIT = re.compile(r"\d")
LONG_RUN = re.compile(r"(.)\1\1+")  # the same character three or more times in a row
PREFIX_SIZES = (1, 2, 3)
SUFFIX_SIZES = (1, 2, 3, 4)

# Unicode can write "é" as one code point, or as "e" and an accent. NFC makes the two equal.
compose = partial(unicodedata.normalize, "NFC")


def word_key(word: str) -> str:
    """Normalize a word for looking up its embedding: `"Room42"` -> `"room00"`.

    The model still sees the case and the digits, through the word's characters and its shape.
    """
    lower = compose(word).lower()
    return lower if lower.isalpha() else DIGIT.sub("0", lower)


class _ShapeTable(dict[int, str]):
    """A `str.translate` table from a character to its symbol in a word shape, filled on demand.

    X is upper case, x is lower case, o is a caseless letter or a combining mark, d is a numeral,
    and * is a symbol such as an emoji. Any other character stands for itself.
    """

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        symbols = {"Lu": "X", "Lt": "X", "Ll": "x", "L": "o", "M": "o", "N": "d", "So": "*"}
        self[code] = symbols.get(category) or symbols.get(category[0], chr(code))
        return self[code]


SHAPE_TABLE = _ShapeTable()


def shape(word: str) -> str:
    """Return the word's shape: `McDonald's` -> `XxXxx'x`, and `12:30` -> `dd:dd`."""
    # Long words bypass the LRU cache (through `__wrapped__`), so that it stays small.
    shorten = _shorten_runs if len(word) < 100 else _shorten_runs.__wrapped__
    return shorten(word.translate(SHAPE_TABLE))


@lru_cache(maxsize=4096)  # Most words have one of a few shapes.
def _shorten_runs(symbols: str) -> str:
    """Cut each run of one symbol down to two: `Xxxxx` -> `Xxx`."""
    return LONG_RUN.sub(r"\1\1", symbols)


def spelling_features(word: str) -> list[str]:
    """Return the names of a word's features, such as `shape:Xxx`, `prefix:a` and `suffix:da`."""
    key = word_key(word)
    return [
        f"shape:{shape(compose(word))}",
        *[f"prefix:{key[:size]}" for size in PREFIX_SIZES[: len(key)]],
        *[f"suffix:{key[-size:]}" for size in SUFFIX_SIZES[: len(key)]],
    ]


def count_spelling_features(words: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(spelling_features, words)))
