"""A corpus as a few flat arrays. This needs NumPy alone, so reader processes start quickly."""

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import numpy as np

from padless.errors import ConfigError
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.formats import Sentence
from padless.tagging.formats.options import SPAN_FORMATS
from padless.tagging.formats.reader import MisalignedSpan, RawTokenization


class Column(NamedTuple):
    """Token `i` has `names[values[i]]`."""

    names: list[str]
    values: np.ndarray  # int32 [tokens]

    def equals(self, other: "Column") -> bool:
        return self.names == other.names and np.array_equal(self.values, other.values)


@dataclass
class Corpus:
    """Sentence `i` is `tokens[offsets[i]:offsets[i + 1]]`. No vocabulary is involved yet."""

    words: list[str]  # each distinct spelling, in the order first seen
    tag_names: list[str]  # each distinct tag, likewise
    tokens: np.ndarray  # int32 [tokens]: places in `words`
    tags: np.ndarray  # int32 [tokens]: places in `tag_names`; empty if there are no tags
    offsets: np.ndarray  # int64 [sentences + 1]
    input_format: str | None = None  # of the file it was read from
    # For text with spans. See `without_help`, which turns the first into the second.
    unaided: dict[int, RawTokenization] = field(default_factory=dict)  # by sentence
    lost: list[MisalignedSpan] = field(
        default_factory=list
    )  # with their tokens counted through the corpus
    columns: dict[str, Column] = field(default_factory=dict)  # as in a `Sentence`
    documents: dict[int, str] = field(default_factory=dict)  # by each one's first sentence
    file_starts: list[int] = field(default_factory=list)  # if several files were joined
    # For a `subset`: what it is part of, and its sentences' numbers there.
    whole: tuple["Corpus", np.ndarray] | None = field(default=None, repr=False)

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sentence]) -> "Corpus":
        words, tag_names, unaided = _numbering(), _numbering(), dict[int, RawTokenization]()
        tokens, tags, offsets = array("i"), array("i"), array("q", [0])
        columns, documents, document = _Columns(), dict[int, str](), None
        for number, sentence in enumerate(sentences):
            tokens.extend(map(words.__getitem__, sentence.tokens))
            tags.extend(map(tag_names.__getitem__, sentence.tags or ()))
            offsets.append(len(tokens))
            if sentence.unaided:
                unaided[number] = sentence.unaided
            if sentence.columns:
                columns.add_names(sentence.columns)
            if sentence.document and sentence.document != document:
                document = documents[number] = sentence.document
        arrays = np.asarray(tokens), np.asarray(tags), np.asarray(offsets)
        corpus = cls([*words], [*tag_names], *arrays, unaided=unaided)
        return replace(corpus, columns=columns.done(), documents=documents)

    @classmethod
    def concatenate(cls, parts: Iterable["Corpus"]) -> "Corpus":
        """The same as `from_sentences` on the sentences of all the parts."""
        words, tag_names, unaided = _numbering(), _numbering(), dict[int, RawTokenization]()
        tokens, tags, offsets = array("i"), array("i"), array("q", [0])
        columns, documents = _Columns(), dict[int, str]()
        for part in parts:
            documents |= {len(offsets) - 1 + n: name for n, name in part.documents.items()}
            columns.add_numbers(part.columns)
            unaided |= {len(offsets) - 1 + n: sentence for n, sentence in part.unaided.items()}
            offsets.frombytes((part.offsets[1:] + len(tokens)).tobytes())
            tokens.frombytes(_number(words, part.words)[part.tokens].tobytes())
            tags.frombytes(_number(tag_names, part.tag_names)[part.tags].tobytes())
        arrays = np.asarray(tokens), np.asarray(tags), np.asarray(offsets)
        corpus = cls([*words], [*tag_names], *arrays, unaided=unaided)
        return replace(corpus, columns=columns.done(), documents=documents)

    @classmethod
    def joined(cls, files: Sequence["Corpus"]) -> "Corpus":
        """The sentences of several files, or one file's as they are."""
        if len(files) == 1:
            return files[0]
        starts = [0, *accumulate(map(len, files[:-1]))]
        corpus = cls.concatenate(files)
        return replace(corpus, input_format=files[0].input_format, file_starts=starts)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Sentence:
        span = slice(self.offsets[index], self.offsets[index + 1])
        tags = [self.tag_names[tag] for tag in self.tags[span].tolist()]
        columns = {
            name: [names[value] for value in values[span].tolist()]
            for name, (names, values) in self.columns.items()
        }
        tokens = [self.words[token] for token in self.tokens[span].tolist()]
        document = self.documents.get(index)
        return Sentence(tokens, tags or None, columns=columns or None, document=document)

    def __iter__(self) -> Iterator[Sentence]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def first_column(self) -> Column:
        return Column(self.tag_names, self.tags)

    def word_counts(self) -> list[int]:
        return np.bincount(self.tokens, minlength=len(self.words)).tolist()

    def subset(self, keep: np.ndarray) -> "Corpus":
        """The sentences that a boolean mask picks, with only their own words and tags."""
        kept_tokens = np.repeat(keep, self.lengths)
        words, tokens = _only_used(self.words, self.tokens[kept_tokens])
        tag_names, tags = _only_used(self.tag_names, self.tags[kept_tokens])
        offsets = np.append(0, self.lengths[keep].cumsum())
        numbers = keep.cumsum() - 1
        unaided = {int(numbers[n]): sentence for n, sentence in self.unaided.items() if keep[n]}
        part = Corpus(words, tag_names, tokens, tags, offsets, self.input_format, unaided)
        for name, (names, values) in self.columns.items():
            part.columns[name] = Column(*_only_used(names, values[kept_tokens]))
        return replace(part, whole=(self, np.flatnonzero(keep)))

    def tagged_by(self, name: str) -> "Corpus":
        """The same text, with one of the `columns` as its only tags."""
        names, values = self.columns[name]
        return replace(self, tag_names=names, tags=values, columns={})

    @property
    def has_spans(self) -> bool:
        return self.input_format in SPAN_FORMATS

    def without_help(self) -> "Corpus":
        """For scoring: text with spans as a tagger meets it, split with no regard to the spans.

        An entity whose edges are then no token's is `lost`. It counts as gold, and is never found,
        so entities that agree in tokens are exactly those that agree in characters.
        """
        if not self.unaided:
            return self
        sentences, lost, at = [], [], 0
        for number, sentence in enumerate(self):
            if raw := self.unaided.get(number):
                lost += [e._replace(start=at + e.start, end=at + e.end) for e in raw.lost]
                sentences += [
                    Sentence(raw.tokens[a:b], raw.tags[a:b]) for a, b in pairwise(raw.bounds)
                ]
            else:
                sentences.append(sentence)
            at += len((raw or sentence).tokens)
        return replace(Corpus.from_sentences(sentences), input_format=self.input_format, lost=lost)

    def tagged_like(self, tagset: TagSet) -> "Corpus":
        """Spans have no scheme of their own, so they take that of the model which they meet."""
        if not self.has_spans or replace(tagset, names=()) == TagSet((), "bio"):
            return self
        if not tagset.has_entities:
            raise ConfigError("text with spans holds entities, but the model's tags are plain ones")
        tag_names, tags = tagset.from_bio(self.tag_names, self.tags, self.offsets)
        return replace(self, tag_names=tag_names, tags=tags, input_format=None)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal sentences, whatever file or form they were read from."""
        digest = hashlib.sha256(json.dumps([self.words, self.tag_names]).encode())
        for values in (self.tokens, self.tags, self.offsets):
            digest.update(values.data)
        digest.update(json.dumps(self.lost).encode() if self.lost else b"")
        for name, (names, values) in self.columns.items():
            digest.update(json.dumps([name, names]).encode() + values.tobytes())
        return digest.hexdigest()


class _Columns:
    """Numbers the values of each column, sentence by sentence or part by part."""

    def __init__(self) -> None:
        self._names: dict[str, defaultdict[str, int]] = defaultdict(_numbering)
        self._values: dict[str, array] = defaultdict(lambda: array("i"))

    def add_names(self, columns: dict[str, list[str]]) -> None:
        for name, values in columns.items():
            self._values[name].extend(map(self._names[name].__getitem__, values))

    def add_numbers(self, columns: dict[str, Column]) -> None:
        for name, (names, values) in columns.items():
            self._values[name].frombytes(_number(self._names[name], names)[values].tobytes())

    def done(self) -> dict[str, Column]:
        return {n: Column([*self._names[n]], np.asarray(v)) for n, v in self._values.items()}


def are_characters(words: Iterable[str], counts: Iterable[int]) -> bool:
    """Whether text was split into single characters, perhaps but for numbers and the like."""
    pairs = list(zip(words, counts, strict=True))
    return sum(n for word, n in pairs if len(word) == 1) > 0.9 * sum(n for _, n in pairs)


def _numbering() -> defaultdict[str, int]:
    """A dict that gives each new key the next number."""
    return defaultdict(count().__next__)


def _number(numbering: defaultdict[str, int], names: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(numbering.__getitem__, names), np.int32, len(names))


def _only_used(names: list[str], numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
    used = np.bincount(numbers, minlength=len(names)) > 0
    renumbered = used.cumsum(dtype=np.int32) - 1
    return [names[i] for i in np.flatnonzero(used)], renumbered[numbers]
