"""Model inputs that depend on more than a word's spelling: feature columns and a transformer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from padless.batch import UNKNOWN, Batch
from padless.errors import DataError
from padless.nn.subword_pooling import SubwordPooler
from padless.tagging.corpus.column_matching import warn_of_new_values
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords

# Maps sentence indices to a frozen transformer's vectors for their tokens, `[tokens, width]`.
ContextVectors = Callable[[np.ndarray], Tensor]


@dataclass
class TokenData:
    """A corpus's per-token inputs. Each field is None if the model doesn't use it."""

    features: np.ndarray | None = None  # [tokens, feature columns]: the id of each value
    context: ContextVectors | None = None  # for a frozen transformer
    subwords: Subwords | None = None  # for a transformer that is being fine-tuned

    def add_to(self, batch: Batch, sentences: np.ndarray, positions: np.ndarray) -> None:
        """Add these inputs to a batch, given the corpus indices of its sentences and tokens."""
        if self.features is not None:
            batch.features = torch.from_numpy(self.features[positions]).long()
        if self.context is not None:
            batch.context = self.context(sentences)
        if self.subwords is not None:
            batch.windows = self.subwords.windows(sentences)


def token_data_for(
    corpus: Corpus,
    vocabulary: Vocabulary,
    context: ContextVectors | None = None,
    frozen_encoder: SubwordPooler | None = None,
    split_name: str | None = None,
) -> TokenData | None:
    """Return the per-token inputs of a corpus, or None if the model uses none.

    `context` holds a frozen transformer's precomputed vectors. Without it, the transformer runs
    for each batch: `frozen_encoder` if given, or else one on the CPU. With a `split_name`, warn
    if most values of a feature column are unknown.
    """
    if not vocabulary.has_token_inputs:
        return None
    data = TokenData(context=context)
    if vocabulary.feature_columns:
        data.features = _encode_feature_columns(corpus, vocabulary, split_name)
        if split_name:
            warn_of_new_values(split_name, corpus, vocabulary)
    transformer = vocabulary.transformer
    if transformer and not transformer.is_frozen:
        data.subwords = Subwords(corpus, transformer)
    elif transformer and context is None:
        frozen_encoder = frozen_encoder or transformer.frozen_encoder(torch.device("cpu"))
        data.context = UncachedVectors(Subwords(corpus, transformer), frozen_encoder)
    return data


def _encode_feature_columns(
    corpus: Corpus, vocabulary: Vocabulary, split_name: str | None
) -> np.ndarray:
    """Return the id of each token's value in each feature column, `[tokens, feature columns]`."""
    columns = []
    for column, id_of in vocabulary.number_of_value.items():
        names, values = required_column(column, corpus, split_name)
        columns.append(np.array([id_of.get(name, UNKNOWN) for name in names], np.int32)[values])
    return np.stack(columns, axis=1)


def required_column(column: str, corpus: Corpus, split_name: str | None) -> Column:
    """Return a column that the model needs, or raise `DataError` if the corpus lacks it."""
    if column not in corpus.columns:
        cause = f"the model has the column {column}, and these sentences lack it"
        raise DataError(split_name or "batch", None, cause)
    return corpus.columns[column]
