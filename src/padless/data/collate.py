"""From sentence numbers to a batch, by gathering rows: no loop over tokens or characters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from padless.batch import UNNAMED, Batch, Numbering
from padless.errors import DataError
from padless.nn.ragged import gather_few_rows
from padless.strategies import Pack, Strategy
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.extras import Extras, extras_for
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.memory import InMemory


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
        extras: Extras | None = None,
    ) -> None:
        self.tokens, self.offsets, self.tags = corpus.tokens, corpus.offsets, tags
        self.lexicon, self.strategy, self.extras = lexicon, strategy, extras
        self.spellings, self.numbering = corpus.words, numbering
        self.lost = corpus.offsets.searchsorted([e.start for e in corpus.lost], "right") - 1
        self.unrepaired = None
        if tags is not None and numbering.tags:
            written = TagSet(numbering.tags).numbers(corpus.tag_names)[corpus.tags]
            self.unrepaired = None if np.array_equal(written, tags) else written

    def __call__(self, sentences: Sequence[int]) -> Batch:
        # In NumPy, whose calls on so few numbers take a third of PyTorch's time.
        chosen = np.asarray(sentences, np.int64)
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1]
        positions, _ = gather_few_rows(starts, ends)
        words, rows = np.unique(self.tokens[positions], return_inverse=True)
        batch = Batch(
            words=self.lexicon.select(_long(words)),
            rows=_long(rows),
            tags=_long(positions[:0] if self.tags is None else self.tags[positions]),
            plan=self.strategy.plan(_long(ends - starts)),
            spellings=list(map(self.spellings.__getitem__, words.tolist())),
            numbering=self.numbering,
            unrepaired=None if self.unrepaired is None else _long(self.unrepaired[positions]),
            lost_entities=int(np.isin(self.lost, chosen).sum()) if len(self.lost) else 0,
        )
        if self.extras:
            self.extras.add_to(batch, chosen, positions)
        return batch


def _long(numbers: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(numbers.astype(np.int64, copy=False))


def collate_sentences(vocabulary: Vocabulary, sentences: Sequence[Any]) -> Batch:
    """A packed batch straight from text. It encodes the words anew each time, so it is slower."""
    options = ReadOptions(tag_column=[*vocabulary.columns] or None)
    corpus = Corpus.from_sentences(InMemory("batch", options, False).sentences(sentences))
    tagset, tags = vocabulary.tags, None
    if len(corpus.tags) == len(corpus.tokens):
        tagset, tags, _ = tagset.adopt(corpus.tag_names, corpus.tags, corpus.offsets)
    elif len(corpus.tags):
        raise DataError("batch", None, "some sentences have tags, and others have none")
    numbering = Numbering(vocabulary.fingerprint, tagset.names)
    lexicon, extras = Lexicon(corpus.words, vocabulary), extras_for(corpus, vocabulary)
    return Collate(corpus, lexicon, Pack(), tags, numbering, extras)(range(len(corpus)))
