"""`Lexicon`, which holds the model inputs for each distinct word of a corpus."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.nn.ragged import Ragged, to_offsets
from padless.nn.sparse_rows import csr_matrix
from padless.tagging.corpus.vocabulary import Vocabulary


def encode_words(words: Sequence[str], vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """Look up each word's id, training count, character ids and feature ids.

    This Python loop is the slow part of encoding. The result is a dict of flat arrays, so that
    chunks of words can be encoded in parallel, concatenated and cached.
    """
    characters = Ragged.from_lists(map(vocabulary.character_numbers, words))
    features = Ragged.from_lists(map(vocabulary.feature_numbers, words))
    ids = vocabulary.word_numbers(words)
    return {
        "ids": ids,
        "counts": vocabulary.counts[ids],
        "characters": characters.values.numpy(),
        "character_lengths": np.diff(characters.offsets.numpy()),
        "features": features.values.numpy(),
        "feature_lengths": np.diff(features.offsets.numpy()),
    }


def concatenate_encoded(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, Tensor]:
    """Concatenate the results of `encode_words` for consecutive chunks of words, as tensors."""
    return {name: torch.from_numpy(np.concatenate([p[name] for p in parts])) for name in parts[0]}


class Lexicon:
    """Tables with a row for each distinct word of a corpus: its id, count, characters and features.

    Each word is encoded once, and a batch selects the rows of its words. Pass `encoded`, a result
    of `concatenate_encoded`, if the words are encoded already.
    """

    def __init__(
        self, words: Sequence[str], vocabulary: Vocabulary, encoded: dict[str, Tensor] | None = None
    ) -> None:
        encoded = encoded or concatenate_encoded([encode_words(words, vocabulary)])
        self.ids = encoded["ids"]
        self.counts = encoded["counts"]
        self.characters = Ragged(encoded["characters"], to_offsets(encoded["character_lengths"]))
        self._features = Ragged(encoded["features"], to_offsets(encoded["feature_lengths"]))
        self.num_features = len(vocabulary.features)
        # Each pretrained embedding table, with the rows of it that each word uses.
        self.pretrained = [
            (source.table, Ragged.from_lists(source.rows(words))) for source in vocabulary.vectors
        ]

    @cached_property
    def features(self) -> Tensor:
        """A boolean `[words, features]` matrix in sparse CSR form. A dense one would be huge."""
        offsets, columns = self._features.offsets, self._features.values
        ones = torch.ones_like(columns, dtype=torch.bool)
        return csr_matrix(offsets, columns, ones, (len(self.ids), self.num_features))

    def __getstate__(self) -> dict[str, Any]:
        """Leave the CSR matrix out of a pickle, because unpickling one prints warnings.

        A spawned DataLoader worker builds the matrix again on first use.
        """
        return {name: value for name, value in vars(self).items() if name != "features"}
