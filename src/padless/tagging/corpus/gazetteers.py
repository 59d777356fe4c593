"""Features that say which lists of names hold a word, and where in a name it stands."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import cache
from pathlib import Path

from padless.tagging.corpus.features import compose
from padless.tagging.formats.name_lists import read_names, tokens_of_name
from padless.tagging.formats.reader import split_words

PLACES = ("first", "last", "middle", "whole")
FIRST, LAST, MIDDLE, WHOLE = 1, 2, 4, 8


def gazetteer_key(word: str) -> str:
    return compose(word).lower()


def label_gazetteer_files(paths: Iterable[Path], known: Container[str] = ()) -> dict[str, Path]:
    """Each file by its name, with as many folders as set it apart, or as a `known` label has."""
    distinct = list(dict.fromkeys(path.absolute() for path in paths))

    def label(path: Path) -> str:
        ends = [path.parts[-size:] for size in range(1, len(path.parts) + 1)]
        own = [e for e in ends if sum(other.parts[-len(e) :] == e for other in distinct) == 1]
        labels = [Path(*end).as_posix() for end in own]
        return next((each for each in reversed(labels) if each in known), labels[0])

    return {label(path): path for path in distinct}


def gazetteer_labels(features: Iterable[str]) -> set[str]:
    """Those of the gazetteers that have any of these features."""
    return {found[1] for name in features if (found := re.match(r"gazetteer:(.*):", name))}


def read_gazetteers(files: Mapping[str, Path]) -> dict[str, list[str]]:
    """Map each listed word to features such as `gazetteer:towns.txt:first`."""
    # A bit for each feature. A million small sets would keep the garbage collector busy.
    bits: dict[str, int] = {}
    for number, path in enumerate(files.values()):
        for name in map(gazetteer_key, read_names(path)):
            spaced, split = split_words(name), tokens_of_name(name)
            # One corpus keeps `Winston-Salem` whole, and another has three tokens.
            for tokens in (split,) if split == spaced else (split, spaced):
                places = [FIRST, *[MIDDLE] * (len(tokens) - 2), LAST] if tokens[1:] else [WHOLE]
                for token, place in zip(tokens, places, strict=False):
                    bits[token] = bits.get(token, 0) | place << len(PLACES) * number

    names = [f"gazetteer:{label}:{place}" for label in files for place in PLACES]
    features = cache(lambda found: sorted(n for i, n in enumerate(names) if found >> i & 1))
    return {token: features(found) for token, found in bits.items()}
