"""A corpus's distinct words, encoded once: a row of each table for each word."""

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
    """The slow part, in Python. It gives flat arrays, which can be joined and cached."""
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
    """One set of tensors, from what `encode_words` gave for each stretch of words."""
    return {name: torch.from_numpy(np.concatenate([p[name] for p in parts])) for name in parts[0]}


class Lexicon:
    def __init__(
        self, words: Sequence[str], vocabulary: Vocabulary, encoded: dict[str, Tensor] | None = None
    ) -> None:
        encoded = encoded or concatenate_encoded([encode_words(words, vocabulary)])
        self.ids, self.counts = encoded["ids"], encoded["counts"]
        self.characters = Ragged(encoded["characters"], to_offsets(encoded["character_lengths"]))
        self._features = Ragged(encoded["features"], to_offsets(encoded["feature_lengths"]))
        self.num_features = len(vocabulary.features)
        self.pretrained = [(source, source.rows(words)) for source in vocabulary.vectors]

    @cached_property
    def features(self) -> Tensor:
        """Word by feature: far too large to be dense."""
        offsets, columns = self._features.offsets, self._features.values
        ones = torch.ones_like(columns, dtype=torch.bool)
        return csr_matrix(offsets, columns, ones, (len(self.ids), self.num_features))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned loader worker makes the matrix anew, as unpickling one prints warnings."""
        return {name: value for name, value in vars(self).items() if name != "features"}
