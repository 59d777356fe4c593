"""From sentence numbers to a batch, by gathering rows: no loop over tokens or characters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from padless.batch import UNNAMED, Batch, Numbering
from padless.data.corpus import Corpus
from padless.data.lexicon import Lexicon
from padless.data.schemes import TagSet
from padless.data.vocabulary import Vocabulary
from padless.errors import DataError
from padless.formats import ReadOptions
from padless.formats.memory import InMemory
from padless.nn.ragged import gather_rows
from padless.strategies import Pack, Strategy


class Collate:
    """A DataLoader's `collate_fn`, for a dataset that is just `range(len(corpus))`.

    `tags` holds the number of each token's tag in the model's tag set, after any repair.
    """

    def __init__(
        self,
        corpus: Corpus,
        lexicon: Lexicon,
        strategy: Strategy,
        tags: np.ndarray | None = None,
        numbering: Numbering = UNNAMED,
    ) -> None:
        self.tokens = torch.from_numpy(corpus.tokens)
        self.offsets = torch.from_numpy(corpus.offsets)
        self.tags = None if tags is None else torch.from_numpy(tags)
        self.lexicon, self.strategy = lexicon, strategy
        self.spellings, self.numbering = corpus.words, numbering
        self.unrepaired = None
        if tags is not None and numbering.tags:
            written = TagSet(numbering.tags).numbers(corpus.tag_names)[corpus.tags]
            self.unrepaired = None if np.array_equal(written, tags) else torch.from_numpy(written)

    def __call__(self, sentences: Sequence[int]) -> Batch:
        chosen = torch.as_tensor(sentences, dtype=torch.long)
        positions, offsets = gather_rows(self.offsets[chosen], self.offsets[chosen + 1])
        words, rows = self.tokens[positions].unique(return_inverse=True)
        return Batch(
            words=self.lexicon.select(words.long()),
            rows=rows,
            tags=positions[:0] if self.tags is None else self.tags[positions].long(),
            plan=self.strategy.plan(offsets.diff()),
            spellings=list(map(self.spellings.__getitem__, words.tolist())),
            numbering=self.numbering,
            unrepaired=None if self.unrepaired is None else self.unrepaired[positions].long(),
        )


def collate_sentences(vocabulary: Vocabulary, sentences: Sequence[Any]) -> Batch:
    """A packed batch straight from text. It encodes the words anew each time, so it is slower."""
    corpus = Corpus.from_sentences(InMemory("batch", ReadOptions(), False).sentences(sentences))
    tagset, tags = vocabulary.tags, None
    if len(corpus.tags) == len(corpus.tokens):
        tagset, tags, _ = tagset.adopt(corpus.tag_names, corpus.tags, corpus.offsets)
    elif len(corpus.tags):
        raise DataError("batch", None, "some sentences have tags, and others have none")
    numbering = Numbering(vocabulary.fingerprint, tagset.names)
    collate = Collate(corpus, Lexicon(corpus.words, vocabulary), Pack(), tags, numbering)
    return collate(range(len(corpus)))
