"""`Corpus`, which stores tagged sentences compactly as a few flat arrays.

This module doesn't import PyTorch, so that the processes that parse files start quickly.
"""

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
    """A tag column or a feature column of a corpus. Token `i` has the value `names[values[i]]`."""

    names: list[str]  # the distinct values
    values: np.ndarray  # int32 [tokens]: indices into `names`

    def equals(self, other: "Column") -> bool:
        return self.names == other.names and np.array_equal(self.values, other.values)


@dataclass
class Corpus:
    """Sentences stored as flat arrays. Sentence `i` is `tokens[offsets[i]:offsets[i + 1]]`.

    The arrays index the corpus's own lists of words and tags. They don't hold vocabulary ids.
    """

    words: list[str]  # each distinct token, in order of first appearance
    tag_names: list[str]  # each distinct tag, in order of first appearance
    tokens: np.ndarray  # int32 [tokens]: indices into `words`
    tags: np.ndarray  # int32 [tokens]: indices into `tag_names`; empty if there are no tags
    offsets: np.ndarray  # int64 [sentences + 1]
    input_format: str | None = None  # the format of the file that the corpus was read from
    # For text annotated with character spans: by sentence index, the tokens that are found
    # without looking at the spans, where these differ. `retokenized` switches to these tokens.
    raw_tokenizations: dict[int, RawTokenization] = field(default_factory=dict)
    # Set by `retokenized`: the gold entities that don't fit the tokens. Their `start` and `end`
    # count tokens from the start of the corpus.
    misaligned: list[MisalignedSpan] = field(default_factory=list)
    # By name: the feature columns and, if there are several, the tag columns.
    columns: dict[str, Column] = field(default_factory=dict)
    # The name of each document, by the index of its first sentence.
    documents: dict[int, str] = field(default_factory=dict)
    # If several files were joined, the index of each file's first sentence.
    file_starts: list[int] = field(default_factory=list)
    # Set by `subset`: the full corpus, and the index there of each sentence of this one.
    subset_of: tuple["Corpus", np.ndarray] | None = field(default=None, repr=False)
    # Set by `add_entity_swaps`, which appends altered copies of sentences: the `sentence_ids` of
    # the real sentences, and then for each copy the id of the sentence that it was made from.
    original_ids: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sentence]) -> "Corpus":
        """Build a corpus in one pass, without keeping the sentences in memory."""
        word_index = _auto_index()
        tag_index = _auto_index()
        tokens, tags, offsets = array("i"), array("i"), array("q", [0])
        raw_tokenizations: dict[int, RawTokenization] = {}
        columns = _ColumnsBuilder()
        documents: dict[int, str] = {}
        current_document: str | None = None
        for index, sentence in enumerate(sentences):
            tokens.extend(map(word_index.__getitem__, sentence.tokens))
            tags.extend(map(tag_index.__getitem__, sentence.tags or ()))
            offsets.append(len(tokens))
            if sentence.unaided:
                raw_tokenizations[index] = sentence.unaided
            if sentence.columns:
                columns.add_sentence(sentence.columns)
            if sentence.document and sentence.document != current_document:
                current_document = documents[index] = sentence.document
        return cls(
            list(word_index),
            list(tag_index),
            np.asarray(tokens),
            np.asarray(tags),
            np.asarray(offsets),
            raw_tokenizations=raw_tokenizations,
            columns=columns.build(),
            documents=documents,
        )

    @classmethod
    def concatenate(cls, parts: Iterable["Corpus"]) -> "Corpus":
        """Join corpora. The result equals `from_sentences` on the sentences of all the parts."""
        word_index = _auto_index()
        tag_index = _auto_index()
        tokens, tags, offsets = array("i"), array("i"), array("q", [0])
        raw_tokenizations: dict[int, RawTokenization] = {}
        columns = _ColumnsBuilder()
        documents: dict[int, str] = {}
        for part in parts:
            first_sentence = len(offsets) - 1
            documents |= {first_sentence + i: name for i, name in part.documents.items()}
            columns.add_corpus(part.columns)
            raw_tokenizations |= {
                first_sentence + i: raw for i, raw in part.raw_tokenizations.items()
            }
            offsets.frombytes((part.offsets[1:] + len(tokens)).tobytes())
            tokens.frombytes(_look_up(word_index, part.words)[part.tokens].tobytes())
            tags.frombytes(_look_up(tag_index, part.tag_names)[part.tags].tobytes())
        return cls(
            list(word_index),
            list(tag_index),
            np.asarray(tokens),
            np.asarray(tags),
            np.asarray(offsets),
            raw_tokenizations=raw_tokenizations,
            columns=columns.build(),
            documents=documents,
        )

    @classmethod
    def join_files(cls, files: Sequence["Corpus"]) -> "Corpus":
        """Join the corpora of several files, and record where each file starts."""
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
        """`[sentences]`: the number of tokens in each sentence."""
        return np.diff(self.offsets)

    @property
    def sentence_ids(self) -> np.ndarray:
        """`[sentences]`: each sentence's index in the data that the user gave.

        A held-out sentence keeps its index in the training data. A copy that `data.entity_swaps`
        added has the index of the sentence that it was made from.
        """
        if self.original_ids is not None:
            return self.original_ids
        return self.subset_of[1] if self.subset_of else np.arange(len(self))

    @property
    def first_column(self) -> Column:
        """The first (or only) tag column, as a `Column`."""
        return Column(self.tag_names, self.tags)

    def word_counts(self) -> list[int]:
        """Return how often each of `words` occurs."""
        return np.bincount(self.tokens, minlength=len(self.words)).tolist()

    def document_names(self) -> np.ndarray:
        """Return `[sentences]`: the name of each sentence's document, or "" if it is in none."""
        starts = dict(sorted((dict.fromkeys([0, *self.file_starts], "") | self.documents).items()))
        return np.repeat(np.array([*starts.values()], object), np.diff([*starts, len(self)]))

    def subset(self, keep: np.ndarray) -> "Corpus":
        """Return the sentences where the mask `keep` is True, dropping unused words and tags."""
        token_mask = np.repeat(keep, self.lengths)
        words, tokens = _drop_unused(self.words, self.tokens[token_mask])
        tag_names, tags = _drop_unused(self.tag_names, self.tags[token_mask])
        offsets = np.append(0, self.lengths[keep].cumsum())
        new_index = keep.cumsum() - 1
        raw_tokenizations = {
            int(new_index[i]): raw for i, raw in self.raw_tokenizations.items() if keep[i]
        }
        part = Corpus(words, tag_names, tokens, tags, offsets, self.input_format, raw_tokenizations)
        for name, (names, values) in self.columns.items():
            part.columns[name] = Column(*_drop_unused(names, values[token_mask]))
        part.documents = _document_starts(self.document_names()[keep])
        return replace(part, subset_of=(self, np.flatnonzero(keep)))

    def tagged_by(self, name: str) -> "Corpus":
        """Return the same sentences with the column `name` as their tags, and no other columns."""
        names, values = self.columns[name]
        return replace(self, tag_names=names, tags=values, columns={})

    @property
    def has_spans(self) -> bool:
        """True if the source was raw text with entities annotated as character spans."""
        return self.input_format in SPAN_FORMATS

    def retokenized(self) -> "Corpus":
        """Return the corpus tokenized without looking at the entity spans, for fair scoring.

        For training, tokens are also split at the edges of entities, but a tagger that gets raw
        text can't do that. An entity that doesn't fit the raw tokens is listed in `misaligned`.
        It counts as a gold entity that is never found, so that token-level entity scores equal
        character-level ones.
        """
        if not self.raw_tokenizations:
            return self
        sentences: list[Sentence] = []
        entities: list[MisalignedSpan] = []
        documents: dict[int, str] = {}
        first_token = 0
        for index, sentence in enumerate(self):
            if index in self.documents:
                documents[len(sentences)] = self.documents[index]
            if raw := self.raw_tokenizations.get(index):
                tokens, tags, bounds, sentence_entities = raw
                entities += [
                    entity._replace(start=first_token + entity.start, end=first_token + entity.end)
                    for entity in sentence_entities
                ]
                # Without the spans, the sentence splitter may find several sentences here.
                for start, end in pairwise(bounds):
                    sentences.append(Sentence(tokens[start:end], tags[start:end]))
                first_token += len(tokens)
            else:
                sentences.append(sentence)
                first_token += len(sentence.tokens)
        corpus = replace(Corpus.from_sentences(sentences), documents=documents)
        return replace(corpus, input_format=self.input_format, misaligned=entities)

    def tagged_like(self, tagset: TagSet) -> "Corpus":
        """If the entities came from character spans, write their tags in the scheme of `tagset`.

        Spans have no scheme of their own, and are read as BIO. Any other corpus is returned as is.
        """
        is_standard_bio = replace(tagset, names=()) == TagSet((), "bio")
        if not self.has_spans or is_standard_bio:
            return self
        if not tagset.has_entities:
            raise ConfigError(
                "text with spans holds entities, but the model's tags are plain ones, like parts "
                "of speech. Use a model that tags entities, or leave out data.scheme=plain"
            )
        tag_names, tags = tagset.from_bio(self.tag_names, self.tags, self.offsets)
        return replace(self, tag_names=tag_names, tags=tags, input_format=None)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the sentences, which doesn't depend on the file or its format."""
        # Checkpoints store this hash, so what goes into it must not change.
        digest = hashlib.sha256(json.dumps([self.words, self.tag_names]).encode())
        for values in (self.tokens, self.tags, self.offsets):
            digest.update(values.data)
        if self.misaligned:
            digest.update(json.dumps(self.misaligned).encode())
        for name, (names, values) in self.columns.items():
            digest.update(json.dumps([name, names]).encode() + values.tobytes())
        return digest.hexdigest()


class _ColumnsBuilder:
    """Builds `Corpus.columns` from one sentence, or one smaller corpus, at a time."""

    def __init__(self) -> None:
        self._indexes: dict[str, defaultdict[str, int]] = defaultdict(_auto_index)
        self._values: dict[str, array] = defaultdict(lambda: array("i"))

    def add_sentence(self, columns: dict[str, list[str]]) -> None:
        for name, values in columns.items():
            self._values[name].extend(map(self._indexes[name].__getitem__, values))

    def add_corpus(self, columns: dict[str, Column]) -> None:
        for name, (names, values) in columns.items():
            self._values[name].frombytes(_look_up(self._indexes[name], names)[values].tobytes())

    def build(self) -> dict[str, Column]:
        return {
            name: Column(list(self._indexes[name]), np.asarray(values))
            for name, values in self._values.items()
        }


def are_characters(words: Iterable[str], counts: Iterable[int]) -> bool:
    """Return True if over 90% of the tokens are single characters. The rest may be numbers, say."""
    word_counts = list(zip(words, counts, strict=True))
    single_characters = sum(n for word, n in word_counts if len(word) == 1)
    return single_characters > 0.9 * sum(n for _, n in word_counts)


def _document_starts(names: np.ndarray) -> dict[int, str]:
    """Return `Corpus.documents`, given the name of each sentence's document."""
    previous = np.concatenate([[""], names[:-1]])
    return {int(index): names[index] for index in np.flatnonzero(names != previous)}


def _auto_index() -> defaultdict[str, int]:
    """Return a dict that gives each new key the next index, starting at 0."""
    return defaultdict(count().__next__)


def _look_up(index: defaultdict[str, int], names: Sequence[str]) -> np.ndarray:
    """Return the index of each name. New names are added to `index`."""
    return np.fromiter(map(index.__getitem__, names), np.int32, len(names))


def _drop_unused(names: list[str], indices: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the names that `indices` refers to, and the indices into that shorter list."""
    is_used = np.bincount(indices, minlength=len(names)) > 0
    new_index = is_used.cumsum(dtype=np.int32) - 1
    return [names[i] for i in np.flatnonzero(is_used)], new_index[indices]
