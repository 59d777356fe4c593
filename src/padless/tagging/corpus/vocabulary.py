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
from padless.errors import DataError
from padless.tagging.corpus.corpus import Column, Corpus, are_characters
from padless.tagging.corpus.features import (
    compose,
    count_spelling_features,
    spelling_features,
    word_key,
)
from padless.tagging.corpus.gazetteers import gazetteer_key
from padless.tagging.corpus.parallel import map_over_cores
from padless.tagging.corpus.schemes import TagSet, detect_scheme
from padless.tagging.pretrained.transformer import Transformer
from padless.tagging.pretrained.vectors import Vectors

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
    columns: Mapping[str, TagSet] = field(default_factory=dict)  # if several; the first is `tags`
    feature_columns: Mapping[str, list[str]] = field(default_factory=dict)  # each one's values
    transformer: Transformer | None = None

    def grown(
        self,
        corpus: Corpus,
        *,
        min_count: int = 1,
        use_spelling: bool = True,
        gazetteers: Mapping[str, list[str]] | None = None,
        scheme: str | Sequence[str | None] | None = None,  # or one for each tag column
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
            spelled, *others = map_over_cores(count_spelling_features, corpus.words)
            for other in others:
                spelled.update(other)
            features += _seen_twice(spelled)

        schemes = [scheme] * len(self.tagsets) if isinstance(scheme, str | None) else scheme
        columns = {
            name: _grown_tags(tags, corpus.tagged_by(name), schemes[number])
            for number, (name, tags) in enumerate(self.columns.items())
        }
        return replace(
            self,
            words={w: n for w, n in words.items() if n >= min_count or w in self.words},
            characters=list(dict.fromkeys([*self.characters, *characters])),
            features=list(dict.fromkeys([*self.features, *features])),
            gazetteers=listed,
            tags=next(iter(columns.values()))
            if columns
            else _grown_tags(self.tags, corpus, *schemes),
            columns=columns,
            feature_columns={
                name: _grown_values(values, corpus.columns[name])
                for name, values in self.feature_columns.items()
            },
        )

    @cached_property
    def tagsets(self) -> list[TagSet]:
        """One for each tag column."""
        return list(self.columns.values()) or [self.tags]

    @property
    def has_token_inputs(self) -> bool:
        """Does the network read more of a token than its spelling?"""
        return bool(self.feature_columns or self.transformer)

    @property
    def input_sizes(self) -> dict[str, int]:
        """What an embedder is told when it is built."""
        return {
            "num_words": UNKNOWN + 1 + len(self.words),
            "num_characters": EDGE + 1 + len(self.characters),
            "num_features": len(self.features),
            "pretrained_width": sum(source.table.shape[1] for source in self.vectors),
        }

    def refuse_new_tags(self, columns: Sequence[Any]) -> None:
        """Training needs every tag of these encoded columns to be in the vocabulary."""
        for column, known in zip(columns, self.tagsets, strict=False):
            if new := column.numbering.tags[len(known) :]:
                cause = (
                    f"the model has no tag {new[0]!r} to learn. To add tags, save it, and "
                    'fine-tune with padless.train(..., overrides=["init_from=FOLDER"]).'
                )
                raise DataError("train", None, cause)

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
    def number_of_value(self) -> dict[str, dict[str, int]]:
        """For each feature column."""
        return {
            name: {value: number for number, value in enumerate(values, UNKNOWN + 1)}
            for name, values in self.feature_columns.items()
        }

    @cached_property
    def _feature_number(self) -> dict[str, int]:
        return {feature: number for number, feature in enumerate(self.features)}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for vocabularies that turn a sentence into the same batch."""
        tables = [zlib.crc32(source.table.numpy().data) for source in self.vectors]
        parts = [
            self.to_json(),
            tables,
            *([self.transformer.fingerprint] if self.transformer else ()),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def __deepcopy__(self, memo: Any) -> "Vocabulary":
        return self  # it never changes, and weight averaging copies whole modules

    def to_json(self) -> dict[str, Any]:
        """All but what is pretrained. Lists keep their order in any JSON tool; objects may not."""
        columns = {
            "columns": [[name, _tags_to_json(tags)] for name, tags in self.columns.items()],
            "feature_columns": list(self.feature_columns.items()),
        }
        return {
            "words": list(self.words),
            "word_counts": list(self.words.values()),
            "characters": self.characters,
            "features": self.features,
            "gazetteers": self.gazetteers,
            **_tags_to_json(self.tags),
            **{key: value for key, value in columns.items() if value},
        }

    @classmethod
    def from_json(
        cls,
        saved: Mapping[str, Any],
        vectors: Sequence[Vectors],
        transformer: Transformer | None = None,
    ) -> "Vocabulary":
        return cls(
            dict(zip(saved["words"], saved["word_counts"], strict=True)),
            saved["characters"],
            saved["features"],
            saved["gazetteers"],
            _tags_from_json(saved),
            vectors,
            {name: _tags_from_json(tags) for name, tags in saved.get("columns", ())},
            dict(saved.get("feature_columns", ())),
            transformer,
        )


def _tags_to_json(tags: TagSet) -> dict[str, Any]:
    # Left out where they are as usual, since stored runs know a vocabulary by its fingerprint.
    unusual = {key: v for key in SPELLING if (v := getattr(tags, key)) != getattr(TagSet, key)}
    return {"tags": tags.names, "scheme": tags.scheme, "separator": tags.separator, **unusual}


def _tags_from_json(saved: Mapping[str, Any]) -> TagSet:
    unusual = {key: saved[key] for key in SPELLING if key in saved}
    return TagSet(tuple(saved["tags"]), saved["scheme"], saved["separator"], **unusual)


def _grown_tags(tags: TagSet, corpus: Corpus, scheme: str | None) -> TagSet:
    if corpus.has_spans and (scheme or tags.has_entities):  # spans fit any scheme
        corpus = corpus.tagged_like(TagSet((), scheme) if scheme else tags)
        scheme = scheme or tags.scheme
    found = detect_scheme(corpus.tag_names, corpus.tags, corpus.offsets, scheme)
    no_clue = corpus.tag_names == [tags.outside] and scheme is None
    if not (tags.names and (tags.reads(found) or no_clue)):  # another scheme is another task
        tags = replace(found, names=(found.outside,) if found.has_entities else ())
    return tags.adopt(corpus.tag_names, corpus.tags, corpus.offsets).tagset


def _grown_values(known: list[str], column: Column) -> list[str]:
    """As with characters, those seen once are what trains the unknown value."""
    counts = Counter(dict(zip(column.names, np.bincount(column.values).tolist(), strict=True)))
    return list(dict.fromkeys([*known, *_seen_twice(counts)]))


def _seen_twice(counts: Counter[str]) -> list[str]:
    return [item for item, count in counts.items() if count > 1]
