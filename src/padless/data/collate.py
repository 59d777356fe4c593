"""From sentence ids to a `Batch`, by gathering rows, with no loop over tokens or characters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from padless.batch import UNNAMED, Batch, Numbering, Targets, Words
from padless.nn.ragged import Ragged, gather_rows_numpy
from padless.nn.sparse_rows import select_rows
from padless.strategies import Strategy
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.token_inputs import TokenData


class TagColumn(NamedTuple):
    """One tag column of a whole corpus. The fields are those of a batch's `Targets`."""

    tags: np.ndarray | None = None  # None if the sentences have no tags
    numbering: Numbering = UNNAMED
    unrepaired: np.ndarray | None = None

    def gather(self, positions: np.ndarray) -> Targets:
        tags = positions[:0] if self.tags is None else self.tags[positions]
        unrepaired = None if self.unrepaired is None else _long(self.unrepaired[positions])
        return Targets(_long(tags), self.numbering, unrepaired)


class Collate:
    """A dataset whose index is a list of sentences, and whose item is their `Batch`."""

    def __init__(
        self,
        corpus: Corpus,
        lexicon: Lexicon,
        strategy: Strategy,
        columns: Sequence[TagColumn] = (TagColumn(),),
        token_data: TokenData | None = None,
    ) -> None:
        self.tokens, self.offsets, self.spellings = corpus.tokens, corpus.offsets, corpus.words
        self.lexicon, self.strategy = lexicon, strategy
        self.columns, self.token_data = columns, token_data
        # A held-out split keeps the ids that its sentences had in the training data.
        self.sentence_ids = corpus.whole[1] if corpus.whole else np.arange(len(corpus))
        lost_starts = [entity.start for entity in corpus.lost]
        self.lost = corpus.offsets.searchsorted(lost_starts, "right") - 1  # their sentences

    def __len__(self) -> int:
        return len(self.sentence_ids)

    def __call__(self, sentences: Sequence[int]) -> Batch:
        # This uses NumPy, whose calls on so few numbers take a third of PyTorch's time.
        chosen = np.asarray(sentences, np.int64)
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1]
        positions, _ = gather_rows_numpy(starts, ends)  # [tokens]: each one's place in the corpus
        words, rows = np.unique(self.tokens[positions], return_inverse=True)
        first, *further = (column.gather(positions) for column in self.columns)
        batch = Batch(
            words=gather_words(self.lexicon, _long(words)),
            rows=_long(rows),
            plan=self.strategy.plan(_long(ends - starts)),
            spellings=list(map(self.spellings.__getitem__, words.tolist())),
            step=getattr(sentences, "training_step", None),
            lost_entities=int(np.isin(self.lost, chosen).sum()) if len(self.lost) else 0,
            sentence_ids=_long(self.sentence_ids[chosen]),
            further=further,
            **vars(first),
        )
        if self.token_data:
            self.token_data.add_to(batch, chosen, positions)
        return batch

    __getitem__ = __call__


def gather_words(lexicon: Lexicon, words: Tensor) -> Words:
    """Take the rows `words` from each of the lexicon's tables."""
    if lexicon.num_features:
        rows = select_rows(lexicon.features, words)
        features = Ragged(rows.col_indices(), rows.crow_indices())
    else:
        features = Ragged(words[:0], words.new_zeros(len(words) + 1))
    vectors = [source.embed(rows.select(words)) for source, rows in lexicon.pretrained]
    return Words(
        ids=lexicon.ids[words],
        counts=lexicon.counts[words],
        characters=lexicon.characters.select(words),
        features=features,
        vectors=torch.cat([torch.empty(len(words), 0), *vectors], dim=1),
    )


def _long(numbers: np.ndarray) -> Tensor:
    return torch.from_numpy(numbers.astype(np.int64, copy=False))
