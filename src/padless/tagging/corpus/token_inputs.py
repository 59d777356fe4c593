"""Inputs that differ from token to token: feature columns, and a transformer's part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from padless.batch import UNKNOWN, Batch
from padless.errors import DataError
from padless.nn.subword_pooling import SubwordPooler
from padless.system.notices import log
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords

Context = Callable[[np.ndarray], Tensor]  # from sentence numbers to their tokens' vectors


@dataclass
class TokenData:
    features: np.ndarray | None = None  # [tokens, feature columns]
    context: Context | None = None
    subwords: Subwords | None = None

    def add_to(self, batch: Batch, sentences: np.ndarray, positions: np.ndarray) -> None:
        if self.features is not None:
            batch.features = torch.from_numpy(self.features[positions]).long()
        if self.context is not None:
            batch.context = self.context(sentences)
        if self.subwords is not None:
            batch.windows = self.subwords.windows(sentences)


def token_data_for(
    corpus: Corpus,
    vocabulary: Vocabulary,
    context: Context | None = None,
    reader: SubwordPooler | None = None,
    name: str | None = None,
) -> TokenData | None:
    """With no `context`, a frozen transformer runs for each batch. A named corpus gets notices."""
    if not vocabulary.has_token_inputs:
        return None
    data = TokenData(context=context)
    if vocabulary.feature_columns:
        data.features = _feature_numbers(corpus, vocabulary, name)
        if name:
            warn_of_new_values(name, corpus, vocabulary)
    if (transformer := vocabulary.transformer) and not transformer.is_frozen:
        data.subwords = Subwords(corpus, transformer)
    elif transformer and context is None:
        reader = reader or transformer.reader(torch.device("cpu"))
        data.context = UncachedVectors(Subwords(corpus, transformer), reader)
    return data


def _feature_numbers(corpus: Corpus, vocabulary: Vocabulary, name: str | None) -> np.ndarray:
    columns = []
    for column, number_of in vocabulary.number_of_value.items():
        names, values = column_of(column, corpus, name)
        columns.append(np.array([number_of.get(n, UNKNOWN) for n in names], np.int32)[values])
    return np.stack(columns, axis=1)


def warn_of_new_values(name: str, corpus: Corpus, vocabulary: Vocabulary) -> None:
    for column, known in vocabulary.number_of_value.items():
        names, values = corpus.columns[column]
        if (share := np.array([each not in known for each in names])[values].mean()) > 0.5:
            message = "%s: %.0f%% of the values of %s are new to the model. Is it the right column?"
            log.warning(message, name, 100 * share, column)


def column_of(column: str, corpus: Corpus, name: str | None) -> Column:
    if column not in corpus.columns:
        cause = f"the model has the column {column}, and these sentences lack it"
        raise DataError(name or "batch", None, cause)
    return corpus.columns[column]
