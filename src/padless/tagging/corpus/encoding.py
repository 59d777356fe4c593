"""A tagged corpus in a vocabulary's numbers, by way of the cache."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from padless.batch import Numbering
from padless.data.collate import Collate
from padless.strategies import Strategy
from padless.tagging.corpus.cache import Entry, cached
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.extras import Extras, column_of, extras_for
from padless.tagging.corpus.lexicon import Lexicon, encode_words, joined
from padless.tagging.corpus.parallel import on_all_cores
from padless.tagging.corpus.schemes import Adopted, TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.context import Store


@dataclass
class Encoded:
    corpus: Corpus
    lexicon: Lexicon
    tags: np.ndarray  # [tokens]: numbers in `tagset`
    tagset: TagSet  # the vocabulary's tags, then any that only this corpus has
    vocabulary: Vocabulary
    extras: Extras | None = None

    def collate(self, strategy: Strategy) -> Collate:
        numbering = Numbering(self.vocabulary.fingerprint, self.tagset.names)
        return Collate(self.corpus, self.lexicon, strategy, self.tags, numbering, self.extras)


def grow(vocabulary: Vocabulary, corpus: Corpus, **options: Any) -> Vocabulary:
    """`vocabulary.grown(corpus, **options)`, cached."""
    key = ["vocabulary", vocabulary.to_json(), corpus.fingerprint, corpus.has_spans, options]
    saved = cached(key, lambda: vocabulary.grown(corpus, **options).to_json())
    return Vocabulary.from_json(saved, vocabulary.vectors, vocabulary.transformer)


def encode(
    splits: Mapping[str, Corpus], vocabulary: Vocabulary, store: Store | None = None
) -> dict[str, Encoded]:
    encoded = {name: _encode(name, corpus, vocabulary) for name, corpus in splits.items()}
    transformer, store = vocabulary.transformer, store or Store()
    for name, split in encoded.items():
        context = None
        if transformer and transformer.is_frozen:
            context = store.vectors(name, split.corpus, transformer)
        split.extras = extras_for(split.corpus, vocabulary, context, name=name)
    return encoded


def _encode(name: str, corpus: Corpus, vocabulary: Vocabulary) -> Encoded:
    corpus = corpus.tagged_like(vocabulary.tags)
    if vocabulary.columns:
        tag_names, tags = column_of(next(iter(vocabulary.columns)), corpus, name)
        corpus = replace(corpus, tag_names=tag_names, tags=tags)

    def build() -> Entry:
        tagset, tags, repairs = vocabulary.tags.adopt(corpus.tag_names, corpus.tags, corpus.offsets)
        gold = {"tags": torch.from_numpy(tags), "tag_names": tagset.names, "repairs": repairs}
        light = replace(vocabulary, vectors=(), transformer=None)  # less to send
        spell = partial(encode_words, vocabulary=light)
        return joined(on_all_cores(spell, corpus.words)) | gold

    entry = cached(["encoded", vocabulary.to_json(), corpus.fingerprint], build)
    tagset = replace(vocabulary.tags, names=tuple(entry["tag_names"]))
    gold = Adopted(tagset, entry["tags"].numpy(), entry["repairs"])
    gold.report(name, vocabulary.tags)
    return Encoded(corpus, Lexicon(corpus.words, vocabulary, entry), gold.tags, tagset, vocabulary)
