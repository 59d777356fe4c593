"""Gazetteer features. A gazetteer is a file that lists names, such as the names of towns.

A word gets a feature for each gazetteer that contains it, and each position it has in a name there.
"""

import re
from collections.abc import Container, Iterable, Mapping
from functools import cache
from pathlib import Path

from padless.tagging.corpus.features import compose
from padless.tagging.formats.name_lists import read_names, tokens_of_name
from padless.tagging.formats.reader import split_words

POSITIONS = ("first", "last", "middle", "whole")  # "whole" is for a name of a single word
FIRST, LAST, MIDDLE, WHOLE = 1, 2, 4, 8  # one bit for each of POSITIONS, in the same order
FEATURE_NAME = re.compile(r"gazetteer:(.*):")  # captures the gazetteer's label


def gazetteer_key(word: str) -> str:
    """Normalize a word for looking it up in the gazetteers."""
    return compose(word).lower()


def label_gazetteer_files(
    paths: Iterable[Path], existing_labels: Container[str] = ()
) -> dict[str, Path]:
    """Return the files by label. The label identifies a gazetteer in the names of its features.

    A label is the shortest end of the path that no other file shares: `towns.txt`, or else
    `de/towns.txt`. An end that is in a model's `existing_labels` is preferred, even if longer.
    """
    distinct_paths = list(dict.fromkeys(path.absolute() for path in paths))

    def label_of(path: Path) -> str:
        unique_labels = []  # from the shortest to the longest
        for size in range(1, len(path.parts) + 1):
            end = path.parts[-size:]
            if sum(other.parts[-size:] == end for other in distinct_paths) == 1:
                unique_labels.append(Path(*end).as_posix())
        existing = [label for label in unique_labels if label in existing_labels]
        return existing[-1] if existing else unique_labels[0]

    return {label_of(path): path for path in distinct_paths}


def gazetteer_labels(features: Iterable[str]) -> set[str]:
    """Return the labels of the gazetteers that appear in these feature names."""
    return {match[1] for match in map(FEATURE_NAME.match, features) if match}


def read_gazetteers(files: Mapping[str, Path]) -> dict[str, list[str]]:
    """Map each word in the gazetteers to its features, such as `gazetteer:towns.txt:first`."""
    # Each word's features are collected as the bits of an int, with four bits for each file.
    # A million small sets would keep the garbage collector busy.
    word_bits: dict[str, int] = {}
    for file_index, path in enumerate(files.values()):
        shift = len(POSITIONS) * file_index
        for name in map(gazetteer_key, read_names(path)):
            # One corpus keeps `Winston-Salem` whole and another has three tokens, so add both.
            by_spaces = split_words(name)
            tokenized = tokens_of_name(name)
            for tokens in (tokenized,) if tokenized == by_spaces else (tokenized, by_spaces):
                positions = [FIRST, *[MIDDLE] * (len(tokens) - 2), LAST] if tokens[1:] else [WHOLE]
                for token, position in zip(tokens, positions, strict=False):
                    word_bits[token] = word_bits.get(token, 0) | (position << shift)

    feature_names = [f"gazetteer:{label}:{position}" for label in files for position in POSITIONS]

    @cache  # Words with the same features share one list.
    def features_of(bits: int) -> list[str]:
        return sorted(name for i, name in enumerate(feature_names) if (bits >> i) & 1)

    return {token: features_of(bits) for token, bits in word_bits.items()}
