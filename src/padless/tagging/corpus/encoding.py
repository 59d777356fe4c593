"""Encoding a corpus: its words and tags become the ids of a vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from padless.batch import Batch, Numbering
from padless.data.collate import Collate, TagColumn
from padless.errors import DataError
from padless.strategies import Strategy
from padless.tagging.corpus.cache import cached
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.lexicon import Lexicon, concatenate_encoded, encode_words
from padless.tagging.corpus.parallel import map_over_cores
from padless.tagging.corpus.token_inputs import TokenData, column_of, token_data_for
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.in_memory import InMemorySource
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache


@dataclass
class EncodedSplit:
    corpus: Corpus
    lexicon: Lexicon
    columns: list[TagColumn]
    token_data: TokenData | None

    def collate(self, strategy: Strategy) -> Collate:
        return Collate(self.corpus, self.lexicon, strategy, self.columns, self.token_data)


def extend_vocabulary(vocabulary: Vocabulary, corpus: Corpus, **options: Any) -> Vocabulary:
    """`vocabulary.grown(corpus, **options)`, cached."""
    key = ["vocabulary", vocabulary.to_json(), corpus.fingerprint, corpus.has_spans, options]
    saved = cached(key, lambda: vocabulary.grown(corpus, **options).to_json())
    return Vocabulary.from_json(saved, vocabulary.vectors, vocabulary.transformer)


def encode(
    splits: Mapping[str, Corpus], vocabulary: Vocabulary, store: FrozenVectorCache | None = None
) -> dict[str, EncodedSplit]:
    """Encode each split. The words' ids, and a frozen transformer's vectors, are cached."""
    encoded = {name: _encode(name, corpus, vocabulary) for name, corpus in splits.items()}
    transformer, store = vocabulary.transformer, store or FrozenVectorCache()
    for name, split in encoded.items():  # The transformer is slow, so all tags are checked first.
        is_frozen = transformer is not None and transformer.is_frozen
        context = store.vectors(name, split.corpus, transformer) if is_frozen else None  # type: ignore[arg-type]
        split.token_data = token_data_for(split.corpus, vocabulary, context, name=name)
    return encoded


def _encode(name: str, corpus: Corpus, vocabulary: Vocabulary) -> EncodedSplit:
    corpus = corpus.tagged_like(vocabulary.tags)
    if vocabulary.columns:
        tag_names, tags = column_of(next(iter(vocabulary.columns)), corpus, name)
        corpus = replace(corpus, tag_names=tag_names, tags=tags)
    light = replace(vocabulary, vectors=(), transformer=None)  # less to send to each process
    spell = partial(encode_words, vocabulary=light)
    key = ["encoded", vocabulary.to_json(), corpus.fingerprint]
    words = cached(key, lambda: concatenate_encoded(map_over_cores(spell, corpus.words)))
    lexicon = Lexicon(corpus.words, vocabulary, words)
    return EncodedSplit(corpus, lexicon, encode_tags(corpus, vocabulary, name), None)


def encode_tags(corpus: Corpus, vocabulary: Vocabulary, name: str | None = None) -> list[TagColumn]:
    """Encode each tag column. If the corpus has a `name`, faults in its tags get a notice."""
    columns = []
    for column, known in (vocabulary.columns or {"": vocabulary.tags}).items():
        names, values = column_of(column, corpus, name) if column else corpus.first_column
        adopted = known.adopt(names, values, corpus.offsets)
        if name:
            adopted.report(f"{name}, {column}" if column else name, known)
        written = adopted.tagset.numbers(names)[values]
        unrepaired = None if np.array_equal(written, adopted.tags) else written
        numbering = Numbering(vocabulary.fingerprint, adopted.tagset.names)
        columns.append(TagColumn(adopted.tags, numbering, unrepaired))
    return columns


def collate_sentences(vocabulary: Vocabulary, strategy: Strategy, items: Sequence[Any]) -> Batch:
    """Make a batch straight from text. It encodes the words anew each time, so it is slower."""
    options = ReadOptions(tag_column=[*vocabulary.columns] or None)
    corpus = Corpus.from_sentences(InMemorySource("batch", options, False).sentences(items))
    if len(corpus.tags) == len(corpus.tokens):
        columns = encode_tags(corpus, vocabulary)
    elif len(corpus.tags):
        raise DataError("batch", None, "some sentences have tags, and others have none")
    else:
        columns = [TagColumn(None, Numbering(vocabulary.fingerprint, vocabulary.tags.names))]
    lexicon, token_data = Lexicon(corpus.words, vocabulary), token_data_for(corpus, vocabulary)
    batch = Collate(corpus, lexicon, strategy, columns, token_data)(range(len(corpus)))
    return replace(batch, sentence_ids=batch.sentence_ids[:0])  # They are from no known split.
