"""Features of a word's spelling: its ends and its shape."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain

DIGIT = re.compile(r"\d")
LONG_RUN = re.compile(r"(.)\1\1+")
PREFIX_SIZES, SUFFIX_SIZES = (1, 2, 3), (1, 2, 3, 4)

# An accent may be one character or two. This makes both the same.
compose = partial(unicodedata.normalize, "NFC")


def word_key(word: str) -> str:
    """The form under which a word has its vector. Characters and shape keep what this loses."""
    lower = compose(word).lower()
    return lower if lower.isalpha() else DIGIT.sub("0", lower)


class _Kinds(dict[int, str]):
    """A table for `str.translate` that fills itself in, for any script."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        kinds = {"Lu": "X", "Lt": "X", "Ll": "x", "L": "o", "M": "o", "N": "d", "So": "*"}
        self[code] = kinds.get(category) or kinds.get(category[0], chr(code))
        return self[code]


KINDS = _Kinds()


def shape(word: str) -> str:
    """McDonald's -> XxXxx'x, and 12:30 -> dd:dd."""
    shorten = _shorten_runs if len(word) < 100 else _shorten_runs.__wrapped__  # keep no long ones
    return shorten(word.translate(KINDS))


@lru_cache(maxsize=4096)  # most words have one of a few shapes
def _shorten_runs(kinds: str) -> str:
    return LONG_RUN.sub(r"\1\1", kinds)


def spelling_features(word: str) -> list[str]:
    key = word_key(word)
    return [
        f"shape:{shape(compose(word))}",
        *[f"prefix:{key[:size]}" for size in PREFIX_SIZES[: len(key)]],
        *[f"suffix:{key[-size:]}" for size in SUFFIX_SIZES[: len(key)]],
    ]


def count_spelling_features(words: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(spelling_features, words)))
