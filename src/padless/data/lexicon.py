"""A corpus's distinct words, encoded once: a row of each table for each word."""

from collections.abc import Sequence

import torch
from torch import Tensor

from padless.batch import Words
from padless.data.vocabulary import Vocabulary
from padless.ops.ragged import Ragged
from padless.ops.sparse import csr_matrix, select_rows


def encode_words(words: Sequence[str], vocabulary: Vocabulary) -> dict[str, Tensor]:
    """The slow part, in Python. It gives plain tensors, which can be cached."""
    characters = Ragged.from_lists(map(vocabulary.character_numbers, words))
    features = Ragged.from_lists(map(vocabulary.feature_numbers, words))
    ids = vocabulary.word_numbers(words)
    return {
        "ids": torch.from_numpy(ids),
        "counts": torch.from_numpy(vocabulary.counts[ids]),
        "characters": characters.values,
        "character_offsets": characters.offsets,
        "features": features.values,
        "feature_offsets": features.offsets,
    }


class Lexicon:
    def __init__(
        self, words: Sequence[str], vocabulary: Vocabulary, encoded: dict[str, Tensor] | None = None
    ) -> None:
        encoded = encoded or encode_words(words, vocabulary)
        self.ids, self.counts = encoded["ids"], encoded["counts"]
        self.characters = Ragged(encoded["characters"], encoded["character_offsets"])
        self.features = csr_matrix(  # word by feature: far too large to be dense
            encoded["feature_offsets"],
            encoded["features"],
            torch.ones_like(encoded["features"], dtype=torch.bool),
            (len(words), len(vocabulary.features)),
        )
        self.pretrained = [(source, source.rows(words)) for source in vocabulary.vectors]

    def select(self, words: Tensor) -> Words:
        features = select_rows(self.features, words)
        vectors = [source.embed(rows.select(words)) for source, rows in self.pretrained]
        return Words(
            ids=self.ids[words],
            counts=self.counts[words],
            characters=self.characters.select(words),
            features=Ragged(features.col_indices(), features.crow_indices()),
            vectors=torch.cat([torch.empty(len(words), 0), *vectors], dim=1),
        )
