"""The tagger's collate step, which turns a list of sentence ids into a `Batch`.

The corpus is already encoded as flat arrays, so a batch is made by indexing those arrays, with no
Python loop over tokens or characters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.batch import UNNAMED, Batch, Numbering, Targets, Words
from padless.nn.ragged import Ragged, gather_rows_numpy
from padless.nn.sparse_rows import select_rows
from padless.strategies import Strategy
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.token_inputs import TokenData


class TagColumn(NamedTuple):
    """The tag ids of one tag column, for a whole corpus. The fields match those of `Targets`."""

    tags: np.ndarray | None = None  # [corpus tokens], or None if the sentences have no tags
    numbering: Numbering = UNNAMED  # the vocabulary's hash, and the name of each tag id
    unrepaired: np.ndarray | None = None  # `tags` before illegal sequences were repaired, if any

    def gather(self, positions: np.ndarray) -> Targets:
        """Return the tags of the corpus tokens at `positions`. They are empty without gold tags."""
        tags = positions[:0] if self.tags is None else self.tags[positions]
        unrepaired = None if self.unrepaired is None else _long_tensor(self.unrepaired[positions])
        return Targets(_long_tensor(tags), self.numbering, unrepaired)


class Collate:
    """Makes batches from an encoded corpus. As a dataset, `collate[[3, 0, 7]]` is a `Batch`."""

    def __init__(
        self,
        corpus: Corpus,
        lexicon: Lexicon,  # the ids, characters and features of each distinct word of the corpus
        strategy: Strategy,
        columns: Sequence[TagColumn] = (TagColumn(),),
        token_data: TokenData | None = None,  # feature columns and transformer inputs, if any
    ) -> None:
        self.tokens = corpus.tokens  # [corpus tokens]: each token's index in `spellings`
        self.offsets = corpus.offsets  # Sentence i is tokens[offsets[i] : offsets[i + 1]].
        self.spellings = corpus.words
        self.lexicon = lexicon
        self.strategy = strategy
        self.columns = columns
        self.has_unlabelled = any(c.tags is not None and (c.tags < 0).any() for c in columns)
        self.token_data = token_data
        self.sentence_ids = corpus.sentence_ids
        # For each gold entity that starts or ends inside a token, the sentence that contains it.
        misaligned_starts = [entity.start for entity in corpus.misaligned]
        self.misaligned_sentences = corpus.offsets.searchsorted(misaligned_starts, "right") - 1

    def __len__(self) -> int:
        return len(self.sentence_ids)

    def __call__(self, sentences: Sequence[int]) -> Batch:
        """Return the `Batch` of the sentences with these indices."""
        # On arrays this small, a NumPy call takes a third of the time of a PyTorch call.
        indices = np.asarray(sentences, np.int64)
        starts, ends = self.offsets[indices], self.offsets[indices + 1]
        positions, _ = gather_rows_numpy(starts, ends)  # [tokens]: each token's index in the corpus
        # `words` lists the batch's distinct words, and token i is the word `words[rows[i]]`.
        words, rows = np.unique(self.tokens[positions], return_inverse=True)
        targets = [column.gather(positions) for column in self.columns]
        num_misaligned = 0
        if len(self.misaligned_sentences):
            num_misaligned = int(np.isin(self.misaligned_sentences, indices).sum())
        batch = Batch(
            words=gather_words(self.lexicon, _long_tensor(words)),
            rows=_long_tensor(rows),
            tags=targets[0].tags,
            plan=self.strategy.plan(_long_tensor(ends - starts)),
            spellings=list(map(self.spellings.__getitem__, words.tolist())),
            numbering=targets[0].numbering,
            step=getattr(sentences, "training_step", None),  # set by DistributedBatchSampler
            unrepaired=targets[0].unrepaired,
            lost_entities=num_misaligned,  # entities that start or end inside a token
            further=targets[1:],  # any extra tag columns
            sentence_ids=_long_tensor(self.sentence_ids[indices]),
        )
        batch.plan.packing.has_unlabelled = self.has_unlabelled
        if self.token_data:
            self.token_data.add_to(batch, indices, positions)
        return batch

    __getitem__ = __call__


def gather_words(lexicon: Lexicon, words: Tensor) -> Words:
    """Return the embedder's inputs for the lexicon's words with the indices `words`."""
    if lexicon.num_features:
        feature_rows = select_rows(lexicon.features, words)  # a sparse CSR matrix
        features = Ragged(feature_rows.col_indices(), feature_rows.crow_indices())
    else:
        features = Ragged(words[:0], words.new_zeros(len(words) + 1))  # an empty row for each word
    vectors = [torch.empty(len(words), 0)]  # This gives the width 0 if nothing is pretrained.
    for table, all_rows in lexicon.pretrained:
        rows = all_rows.select(words)  # A word's vector is the mean of its rows in the table.
        vectors.append(F.embedding_bag(rows.values, table, rows.offsets[:-1], mode="mean"))
    return Words(
        ids=lexicon.ids[words],
        counts=lexicon.counts[words],
        characters=lexicon.characters.select(words),
        features=features,
        vectors=torch.cat(vectors, dim=1),
    )


def _long_tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.int64, copy=False))
