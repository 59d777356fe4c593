"""Sentences as a transformer reads them: in rectangles of subwords, and never cut."""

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

RECTANGLE = 1024  # subwords that the transformer reads at once


class Window(NamedTuple):
    """The subwords `start:end` are read together, and `first:last` get their vectors there."""

    start: int
    end: int
    first: int
    last: int


def sliding_windows(start: int, end: int, room: int) -> Iterator[Window]:
    """Windows overlap by half, and a subword counts in the one where it is nearest the middle."""
    starts = [*range(start, end - room, max(1, room // 2)), max(start, end - room)]
    borders = [start, *((a + room + b) // 2 for a, b in pairwise(starts)), end]
    for at, (first, last) in zip(starts, pairwise(borders), strict=True):
        yield Window(at, min(at + room, end), first, last)


class Subwords:
    """Those of a corpus. Each distinct word is cut up once."""

    def __init__(self, corpus: Corpus, transformer: Transformer) -> None:
        self.tokens, self.offsets = corpus.tokens, corpus.offsets
        self.pieces = transformer.pieces(corpus.words)
        self.before, self.after = transformer.before, transformer.after
        self.room = transformer.window - len(self.before) - len(self.after)

    def counts(self) -> np.ndarray:
        """Of each sentence."""
        return np.add.reduceat(self.pieces.lengths.numpy()[self.tokens], self.offsets[:-1])

    def windows(self, sentences: np.ndarray) -> list[SubwordBatch]:
        """Bucketed by their subwords. Tokens are counted through these sentences."""
        positions, bounds = gather_rows_numpy(self.offsets[sentences], self.offsets[sentences + 1])
        if not len(positions):
            return []
        pieces = self.pieces.select(torch.from_numpy(self.tokens[positions]))
        spans = pairwise(pieces.offsets[bounds].tolist())
        rows = [row for start, end in spans for row in sliding_windows(start, end, self.room)]
        rows.sort(key=lambda row: row.end - row.start)
        lengths = np.array([row.end - row.start for row in rows]) + len(self.before + self.after)
        tokens, shares = pieces.row_of_value(), 1 / pieces.lengths

        def rectangle(first_row: int, end_row: int) -> SubwordBatch:
            sizes = torch.from_numpy(lengths[first_row:end_row])
            mask = (torch.arange(int(sizes[-1])) < sizes.unsqueeze(1)).long()
            ids, cells, kept = torch.zeros_like(mask), list[int](), list[int]()
            for number, (start, end, first, last) in enumerate(rows[first_row:end_row]):
                row = [*self.before, *pieces.values[start:end].tolist(), *self.after]
                ids[number, : len(row)] = torch.tensor(row)
                shift = number * mask.shape[1] + len(self.before) - start
                cells += range(first + shift, last + shift)
                kept += range(first, last)
            return SubwordBatch(ids, mask, torch.tensor(cells), tokens[kept], shares[tokens[kept]])

        return [rectangle(a, b) for a, b in pairwise(batch_boundaries(lengths, RECTANGLE))]
