"""The words, characters, features and tags that a model has numbers for."""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from padless.batch import EDGE, UNKNOWN
from padless.data.corpus import Corpus, are_characters
from padless.data.features import (
    compose,
    count_spelling_features,
    spelling_features,
    word_key,
)
from padless.data.gazetteers import gazetteer_key
from padless.data.parallel import on_all_cores
from padless.data.pretrained.vectors import Vectors
from padless.data.schemes import TagSet, detect_scheme

SPELLING = ("spelling", "outside")  # of the tags


@dataclass(frozen=True)
class Vocabulary:
    """Grown from training data only. Growing never renumbers, so trained weights stay valid."""

    words: dict[str, int] = field(default_factory=dict)  # each word key and its count
    characters: Sequence[str] = ()
    features: Sequence[str] = ()
    gazetteers: Mapping[str, list[str]] = field(default_factory=dict)
    tags: TagSet = field(default_factory=lambda: TagSet(()))
    vectors: Sequence[Vectors] = ()

    def grown(
        self,
        corpus: Corpus,
        *,
        min_count: int = 1,
        use_spelling: bool = True,
        gazetteers: Mapping[str, list[str]] | None = None,
        scheme: str | None = None,
    ) -> "Vocabulary":
        listed = dict(self.gazetteers)
        for word, names in (gazetteers or {}).items():
            listed[word] = sorted({*names, *listed[word]}) if word in listed else names

        words = Counter(self.words)
        for word, count in zip(corpus.words, corpus.word_counts(), strict=True):
            words[word_key(word)] += count
        # What only one word has is left out: it teaches nothing about other words, and rare
        # characters are what trains the unknown one.
        characters = _seen_twice(Counter("".join(map(compose, corpus.words))))
        keys = map(gazetteer_key, corpus.words if listed else ())
        features = [name for key in keys for name in listed.get(key, ())]
        if use_spelling:
            spelled, *others = on_all_cores(count_spelling_features, corpus.words)
            for other in others:
                spelled.update(other)
            features += _seen_twice(spelled)

        return replace(
            self,
            words={w: n for w, n in words.items() if n >= min_count or w in self.words},
            characters=list(dict.fromkeys([*self.characters, *characters])),
            features=list(dict.fromkeys([*self.features, *features])),
            gazetteers=listed,
            tags=self._grown_tags(corpus, scheme),
        )

    def _grown_tags(self, corpus: Corpus, scheme: str | None) -> TagSet:
        if corpus.has_spans and (scheme or self.tags.has_entities):  # spans fit any scheme
            corpus = corpus.tagged_like(TagSet((), scheme) if scheme else self.tags)
            scheme = scheme or self.tags.scheme
        found = detect_scheme(corpus.tag_names, corpus.tags, corpus.offsets, scheme)
        no_clue = corpus.tag_names == [self.tags.outside] and scheme is None
        if self.tags.names and (self.tags.reads(found) or no_clue):
            known = self.tags
        else:  # another scheme is another task
            known = replace(found, names=(found.outside,) if found.has_entities else ())
        return known.adopt(corpus.tag_names, corpus.tags, corpus.offsets).tagset

    @property
    def input_sizes(self) -> dict[str, int]:
        """What an embedder is told when it is built."""
        return {
            "num_words": UNKNOWN + 1 + len(self.words),
            "num_characters": EDGE + 1 + len(self.characters),
            "num_features": len(self.features),
            "pretrained_width": sum(source.table.shape[1] for source in self.vectors),
        }

    def word_numbers(self, words: Sequence[str]) -> np.ndarray:
        number = self.number_of_word.get
        return np.array([number(word_key(word), UNKNOWN) for word in words], dtype=np.int64)

    def character_numbers(self, word: str) -> list[int]:
        number = self.number_of_character.get
        return [number(character, UNKNOWN) for character in compose(word)]

    def feature_numbers(self, word: str) -> list[int]:
        if not self.features:
            return []
        names = spelling_features(word)
        if self.gazetteers:
            names += self.gazetteers.get(gazetteer_key(word), ())
        return sorted(n for n in map(self._feature_number.get, names) if n is not None)

    @cached_property
    def counts(self) -> np.ndarray:
        """How often training saw each word number."""
        return np.array([0, *self.words.values()], dtype=np.int64)

    @cached_property
    def is_of_characters(self) -> bool:
        return are_characters(self.words, self.words.values())

    @cached_property
    def usual_length(self) -> int:
        """Only one training token in a hundred has more characters."""
        counts = np.bincount([0, *map(len, self.words)], self.counts).cumsum()
        return int(counts.searchsorted(0.99 * counts[-1]))

    @cached_property
    def number_of_word(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, UNKNOWN + 1)}

    @cached_property
    def number_of_character(self) -> dict[str, int]:
        return {character: number for number, character in enumerate(self.characters, EDGE + 1)}

    @cached_property
    def _feature_number(self) -> dict[str, int]:
        return {feature: number for number, feature in enumerate(self.features)}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for vocabularies that turn a sentence into the same batch."""
        tables = [zlib.crc32(source.table.numpy().data) for source in self.vectors]
        return hashlib.sha256(json.dumps([self.to_json(), tables]).encode()).hexdigest()

    def __deepcopy__(self, memo: Any) -> "Vocabulary":
        return self  # it never changes, and weight averaging copies whole modules

    def to_json(self) -> dict[str, Any]:
        """Everything but the vectors. Lists keep their order in any JSON tool; objects may not."""
        # Left out where they are as usual, since stored runs know a vocabulary by its fingerprint.
        unusual = {k: v for k in SPELLING if (v := getattr(self.tags, k)) != getattr(TagSet, k)}
        return {
            "words": list(self.words),
            "word_counts": list(self.words.values()),
            "characters": self.characters,
            "features": self.features,
            "gazetteers": self.gazetteers,
            "tags": self.tags.names,
            "scheme": self.tags.scheme,
            "separator": self.tags.separator,
            **unusual,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], vectors: Sequence[Vectors]) -> "Vocabulary":
        words = dict(zip(saved["words"], saved["word_counts"], strict=True))
        unusual = {key: saved[key] for key in SPELLING if key in saved}
        tags = TagSet(tuple(saved["tags"]), saved["scheme"], saved["separator"], **unusual)
        return cls(
            words, saved["characters"], saved["features"], saved["gazetteers"], tags, vectors
        )


def _seen_twice(counts: Counter[str]) -> list[str]:
    return [item for item, count in counts.items() if count > 1]
