"""Turning tokenized sentences into padded batches of subword ids for a transformer.

A sentence that is too long for the transformer is read in sliding windows, and never truncated.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from padless.data.sampler import batch_boundaries
from padless.nn.ragged import gather_rows_numpy
from padless.nn.subword_pooling import SubwordBatch
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained.transformer import Transformer

MAX_BATCH_SUBWORDS = (
    1024  # The size limit of a batch: rows times padded length. One row may exceed it.
)


class Window(NamedTuple):
    """A sliding window over a sentence's subwords.

    The transformer reads the subwords `start:end`, and its output is kept for
    `keep_start:keep_end`. The other subwords are context, and get their vectors in another window.
    """

    start: int
    end: int
    keep_start: int
    keep_end: int


def sliding_windows(start: int, end: int, size: int) -> Iterator[Window]:
    """Cover the subwords `start:end` with windows of at most `size`, which overlap by half.

    Each subword is kept in exactly one window: the one in which it is nearest the middle.
    """
    starts = [*range(start, end - size, max(1, size // 2)), max(start, end - size)]
    # The border between two windows' kept ranges is the middle of their overlap.
    borders = [start, *((left + size + right) // 2 for left, right in pairwise(starts)), end]
    for window_start, (keep_start, keep_end) in zip(starts, pairwise(borders), strict=True):
        yield Window(window_start, min(window_start + size, end), keep_start, keep_end)


class Subwords:
    """The subword ids of a corpus, ready to be batched. Each distinct word is tokenized once."""

    def __init__(self, corpus: Corpus, transformer: Transformer) -> None:
        self.tokens = corpus.tokens  # [tokens]: each token's index in `corpus.words`.
        self.offsets = corpus.offsets  # [sentences + 1]: where each sentence's tokens start.
        self.word_subwords = transformer.tokenize_words(
            corpus.words
        )  # A row of ids per distinct word.
        self.prefix_ids = transformer.before  # Special tokens, such as [CLS].
        self.suffix_ids = transformer.after  # Special tokens, such as [SEP].
        self.window_size = transformer.window - len(self.prefix_ids) - len(self.suffix_ids)

    def counts(self) -> np.ndarray:
        """Return the number of subwords in each sentence."""
        return np.add.reduceat(self.word_subwords.lengths.numpy()[self.tokens], self.offsets[:-1])

    def windows(self, sentences: np.ndarray) -> list[SubwordBatch]:
        """Return the sentences with these indices as padded batches, with one window in each row.

        Windows of similar length share a batch. `SubwordBatch.tokens` counts the tokens from 0
        through the given sentences, in their given order.
        """
        positions, bounds = gather_rows_numpy(self.offsets[sentences], self.offsets[sentences + 1])
        if not len(positions):
            return []
        subwords = self.word_subwords.select(torch.from_numpy(self.tokens[positions]))
        spans = pairwise(subwords.offsets[bounds].tolist())  # Each sentence's range of subwords.
        rows = [
            row for start, end in spans for row in sliding_windows(start, end, self.window_size)
        ]
        rows.sort(key=lambda row: row.end - row.start)
        num_special = len(self.prefix_ids + self.suffix_ids)
        lengths = np.array([row.end - row.start for row in rows]) + num_special
        token_of_subword = subwords.row_of_value()
        mean_weights = 1 / subwords.lengths  # [tokens]: a token's vector is its subwords' mean.

        def make_batch(first_row: int, end_row: int) -> SubwordBatch:
            sizes = torch.from_numpy(lengths[first_row:end_row])
            # The rows are sorted by length, so the last one is the longest.
            mask = (torch.arange(int(sizes[-1])) < sizes.unsqueeze(1)).long()
            ids = torch.zeros_like(mask)
            cells: list[int] = []  # The kept subwords' positions in `ids.flatten()`.
            kept: list[int] = []  # The same subwords' positions in `subwords.values`.
            for index, (start, end, keep_start, keep_end) in enumerate(rows[first_row:end_row]):
                row = [*self.prefix_ids, *subwords.values[start:end].tolist(), *self.suffix_ids]
                ids[index, : len(row)] = torch.tensor(row)
                shift = index * mask.shape[1] + len(self.prefix_ids) - start
                cells += range(keep_start + shift, keep_end + shift)
                kept += range(keep_start, keep_end)
            tokens = token_of_subword[kept]
            return SubwordBatch(ids, mask, torch.tensor(cells), tokens, mean_weights[tokens])

        boundaries = batch_boundaries(lengths, MAX_BATCH_SUBWORDS)
        return [make_batch(first_row, end_row) for first_row, end_row in pairwise(boundaries)]
