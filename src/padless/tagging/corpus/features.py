"""Word normalization, and the features of a word's spelling: its prefixes, suffixes and shape."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, groupby

DIGIT = re.compile(r"\d")
LONG_RUN = re.compile(r"(.)\1\1+")  # the same character three or more times in a row
PREFIX_SIZES = (1, 2, 3)
SUFFIX_SIZES = (1, 2, 3, 4)
LONG_WORD = 100  # characters
MAX_CACHED_CHARACTERS = 50_000  # in `SHAPE_TABLE`, where all of Unicode would take over 100 MB


def compose(word: str) -> str:
    """Return the word in NFC, which makes "é" as one code point equal to "e" and an accent."""
    if word.isascii():
        return word
    if len(word) >= LONG_WORD:
        # `normalize` takes quadratic time to sort a run of combining marks, unless it is sorted.
        decomposed = "".join(unicodedata.normalize("NFD", character) for character in word)
        runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
        word = "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
    return unicodedata.normalize("NFC", word)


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
        symbol = symbols.get(category) or symbols.get(category[0], chr(code))
        if len(self) < MAX_CACHED_CHARACTERS:
            self[code] = symbol
        return symbol


SHAPE_TABLE = _ShapeTable()


def shape(word: str) -> str:
    """Return the word's shape: `McDonald's` -> `XxXxx'x`, and `12:30` -> `dd:dd`."""
    # Long words bypass the LRU cache (through `__wrapped__`), so that it stays small.
    shorten = _shorten_runs if len(word) < LONG_WORD else _shorten_runs.__wrapped__
    return shorten(word.translate(SHAPE_TABLE))


@lru_cache(maxsize=4096)  # Most words have one of a few shapes.
def _shorten_runs(symbols: str) -> str:
    """Cut each run of one symbol down to two: `Xxxxx` -> `Xxx`."""
    return LONG_RUN.sub(r"\1\1", symbols)


def spelling_features(word: str) -> list[str]:
    """Return the names of a word's features, such as `shape:Xxx`, `prefix:a` and `suffix:da`."""
    key = word_key(word)
    features = [f"shape:{shape(compose(word))}"]
    for size in PREFIX_SIZES[: len(key)]:
        features.append(f"prefix:{key[:size]}")
    for size in SUFFIX_SIZES[: len(key)]:
        features.append(f"suffix:{key[-size:]}")
    return features


def count_spelling_features(words: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(spelling_features, words)))
