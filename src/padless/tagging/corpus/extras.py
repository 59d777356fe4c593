"""What only some models have in a batch: further tags, feature columns, a transformer's part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from padless.batch import UNKNOWN, Batch, Gold, Numbering
from padless.errors import DataError
from padless.nn.transformer import WordReader
from padless.system.notices import log
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.live import Live
from padless.tagging.pretrained.subwords import Subwords

Context = Callable[[np.ndarray], Tensor]  # from sentence numbers to their tokens' vectors


class Further(NamedTuple):
    """A `Gold` for the whole corpus."""

    tags: np.ndarray
    numbering: Numbering
    unrepaired: np.ndarray | None


@dataclass
class Extras:
    further: Sequence[Further] = ()
    features: np.ndarray | None = None  # [tokens, feature columns]
    context: Context | None = None
    subwords: Subwords | None = None

    def add_to(self, batch: Batch, sentences: np.ndarray, positions: np.ndarray) -> None:
        def chosen(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values[positions]).long()

        batch.further = [
            Gold(chosen(tags), numbering, None if unrepaired is None else chosen(unrepaired))
            for tags, numbering, unrepaired in self.further
        ]
        if self.features is not None:
            batch.features = chosen(self.features)
        if self.context is not None:
            batch.context = self.context(sentences)
        if self.subwords is not None:
            batch.windows = self.subwords.windows(sentences)


def extras_for(
    corpus: Corpus,
    vocabulary: Vocabulary,
    context: Context | None = None,
    reader: WordReader | None = None,
    name: str | None = None,
) -> Extras | None:
    """With no `context`, a frozen transformer runs for each batch. A named corpus gets notices."""
    if not (vocabulary.columns or vocabulary.has_token_inputs):
        return None
    extras = Extras(context=context)
    if len(corpus.tags):
        further = list(vocabulary.columns)[1:]
        extras.further = [_further(column, corpus, vocabulary, name) for column in further]
    if vocabulary.feature_columns:
        extras.features = _feature_numbers(corpus, vocabulary, name)
        if name:
            warn_of_new_values(name, corpus, vocabulary)
    if (transformer := vocabulary.transformer) and not transformer.is_frozen:
        extras.subwords = Subwords(corpus, transformer)
    elif transformer and context is None:
        reader = reader or transformer.reader(torch.device("cpu"))
        extras.context = Live(Subwords(corpus, transformer), reader)
    return extras


def _further(column: str, corpus: Corpus, vocabulary: Vocabulary, name: str | None) -> Further:
    known, (names, values) = vocabulary.columns[column], column_of(column, corpus, name)
    adopted = known.adopt(names, values, corpus.offsets)
    if name:
        adopted.report(f"{name}, {column}", known)
    written = adopted.tagset.numbers(names)[values]
    numbering = Numbering(vocabulary.fingerprint, adopted.tagset.names)
    return Further(adopted.tags, numbering, written if adopted.repairs else None)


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
