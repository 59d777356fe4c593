"""From sentence numbers to a batch, by gathering rows: no loop over tokens or characters."""

from collections.abc import Sequence

import numpy as np
import torch

from padless.batch import Batch
from padless.data.corpus import Corpus
from padless.data.lexicon import Lexicon
from padless.ops.ragged import gather_rows
from padless.strategies import Strategy


class Collate:
    """A DataLoader's `collate_fn`, for a dataset that is just `range(len(corpus))`.

    `tags` holds the number of each token's tag in the model's tag set.
    """

    def __init__(
        self, corpus: Corpus, lexicon: Lexicon, strategy: Strategy, tags: np.ndarray | None = None
    ) -> None:
        self.tokens = torch.from_numpy(corpus.tokens)
        self.offsets = torch.from_numpy(corpus.offsets)
        self.tags = None if tags is None else torch.from_numpy(tags)
        self.lexicon, self.strategy = lexicon, strategy

    def __call__(self, sentences: Sequence[int]) -> Batch:
        chosen = torch.as_tensor(sentences, dtype=torch.long)
        positions, offsets = gather_rows(self.offsets[chosen], self.offsets[chosen + 1])
        words, rows = self.tokens[positions].unique(return_inverse=True)
        return Batch(
            words=self.lexicon.select(words.long()),
            rows=rows,
            tags=positions[:0] if self.tags is None else self.tags[positions].long(),
            plan=self.strategy.plan(offsets.diff()),
        )
