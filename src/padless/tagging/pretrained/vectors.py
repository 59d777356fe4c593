"""Pretrained vectors. They are frozen, so they are data: the collate looks them up."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor

from padless.errors import ConfigError
from padless.nn.ragged import Ragged
from padless.tagging.corpus.features import compose, word_key

SCALE = 0.15  # the standard deviation of the values in a table
NEEDS_EXTRA = 'vectors from a Hugging Face model need an extra: pip install ".[huggingface]"'


@dataclass
class Vectors(ABC):
    """A word's vector is the mean of some rows of a table."""

    kind: ClassVar[str]
    table: Tensor  # [rows, width]
    index: Any  # what finds a word's rows; JSON can hold it
    source: str = ""  # the name of its file or its model

    @abstractmethod
    def rows(self, words: Sequence[str]) -> Ragged:
        """Each word's rows of the table: none if it has no vector."""

    def embed(self, rows: Ragged) -> Tensor:
        return F.embedding_bag(rows.values, self.table, rows.offsets[:-1], mode="mean")

    def is_like(self, other: "Vectors") -> bool:
        """Has it the same table, but for rounding, and the same words or pieces?"""
        mine, theirs = (
            v.index["model"] if v.kind == "subwords" else v.index for v in (self, other)
        )
        is_alike = mine == theirs and self.table.shape == other.table.shape
        return is_alike and self.table.allclose(other.table, atol=1e-4)

    def standardised(self) -> "Vectors":
        """Centred and scaled, so that one learning rate suits any table."""
        centred = self.table - self.table.mean(0)
        return replace(self, table=centred.mul_(SCALE / centred.std(correction=0).clamp(min=1e-12)))


class WordVectors(Vectors):
    """A row for each word in `index`, as in GloVe, word2vec and fastText."""

    kind = "words"

    @cached_property
    def _row(self) -> dict[str, list[int]]:
        # Reversed, so that the first of two equal spellings wins.
        return {compose(word): [row] for row, word in reversed(list(enumerate(self.index)))}

    def rows(self, words: Sequence[str]) -> Ragged:
        find = self._row.get
        return Ragged.from_lists(
            [find(w) or find(w.lower()) or find(word_key(w)) or [] for w in map(compose, words)]
        )


class SubwordVectors(Vectors):
    """A row for each piece that the tokenizer in `index` cuts words into."""

    kind = "subwords"

    @cached_property
    def _tokenizer(self) -> Any:
        return tokenizer_of(self.index)

    def rows(self, words: Sequence[str]) -> Ragged:
        return Ragged.from_lists(subword_ids(words, self._tokenizer))

    def __getstate__(self) -> dict[str, Any]:
        """Loader workers need no tokenizer."""
        return {name: value for name, value in vars(self).items() if name != "_tokenizer"}


def tokenizer_of(settings: dict[str, Any]) -> Any:
    """From the content of a `tokenizer.json`."""
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    tokenizer = Tokenizer.from_str(json.dumps({**settings, "padding": None, "truncation": None}))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # 1.0 and later


def subword_ids(words: Sequence[str], tokenizer: Any) -> list[list[int]]:
    # The space makes byte-level tokenizers see the start of a word.
    texts = [f" {compose(word)}".encode(errors="replace").decode() for word in words]
    return [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


KINDS = {kind.kind: kind for kind in (WordVectors, SubwordVectors)}
