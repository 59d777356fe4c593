"""Tables of static pretrained embeddings, with a row for each word or for each subword.

The tables are never trained, so they are data and not parameters of the network: the collate
function looks the vectors up, and puts them in the batch.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from padless.errors import ConfigError
from padless.tagging.corpus.features import compose, word_key

if TYPE_CHECKING:
    from torch import Tensor

TARGET_STD = 0.15  # Pretrained vectors are rescaled to this standard deviation.
NEEDS_EXTRA = (
    'vectors from a Hugging Face model need an extra package: pip install ".[huggingface]"'
)


@dataclass
class Vectors(ABC):
    """A pretrained embedding table. A word's vector is the mean of one or more of its rows."""

    kind: ClassVar[str]  # The subclass's name in saved models.
    values: "Tensor | np.ndarray"  # [rows, width]: an array if it was read from a model folder
    index: Any  # JSON data that maps a word to its rows: a list of words, or a tokenizer.
    source: str = ""  # The name of the file or model that the table came from.

    @cached_property
    def table(self) -> "Tensor":
        """`values` as a tensor, which shares their memory."""
        import torch  # Imported here, because the compiled predictor runs without PyTorch.

        return torch.as_tensor(self.values)

    @abstractmethod
    def rows(self, words: Sequence[str]) -> list[list[int]]:
        """Return each word's row indices in the table. A word with no vector gets an empty list."""

    def look_up(self, words: Sequence[str]) -> np.ndarray:
        """Return `[words, width]`: the mean of each word's rows, or zeros if it has none.

        This is for the compiled predictor. Training does the same in collate.py's `gather_words`.
        """
        table = np.asarray(self.values)
        vectors = np.zeros((len(words), table.shape[1]), np.float32)
        for vector, rows in zip(vectors, self.rows(words), strict=True):
            if rows:
                vector[:] = table[rows[0]] if len(rows) == 1 else table[rows].mean(0)
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is built on first use out of a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def matches(self, other: "Vectors") -> bool:
        """Return True if `other` has the same words or subwords, and nearly the same values."""
        return (
            self._entries() == other._entries()
            and self.table.shape == other.table.shape
            and self.table.allclose(other.table, atol=1e-4)
        )

    def _entries(self) -> Any:
        """Return the list of words, or the part of a tokenizer.json that defines its subwords."""
        return self.index["model"] if self.kind == "subwords" else self.index

    def standardised(self) -> "Vectors":
        """Return a centred and rescaled copy, so that one learning rate suits any table."""
        centred = self.table - self.table.mean(0)
        scale = TARGET_STD / centred.std(correction=0).clamp(min=1e-12)
        return replace(self, values=centred.mul_(scale))


class WordVectors(Vectors):
    """A table with a row for each word in the list `index`, as in GloVe, word2vec and fastText."""

    kind = "words"

    @cached_property
    def _rows_by_word(self) -> dict[str, list[int]]:
        # Go through the words in reverse, so that a repeated word keeps its first row.
        return {compose(word): [row] for row, word in reversed(list(enumerate(self.index)))}

    def rows(self, words: Sequence[str]) -> list[list[int]]:
        """Look each word up as written, then in lower case, then with its digits replaced by 0."""
        find = self._rows_by_word.get
        return [find(w) or find(w.lower()) or find(word_key(w)) or [] for w in map(compose, words)]


class SubwordVectors(Vectors):
    """A table with a row for each subword. `index` is the content of its tokenizer.json."""

    kind = "subwords"

    @cached_property
    def _tokenizer(self) -> Any:
        return build_tokenizer(self.index)

    def rows(self, words: Sequence[str]) -> list[list[int]]:
        """Return each word's subword ids."""
        return subword_ids(words, self._tokenizer)


def build_tokenizer(settings: dict[str, Any]) -> Any:
    """Build a tokenizer from the content of a tokenizer.json, with no padding or truncation."""
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    tokenizer = Tokenizer.from_str(json.dumps({**settings, "padding": None, "truncation": None}))
    # `compile` exists in version 1.0 and later of the tokenizers library.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def check_tokenizer(tokenize: Callable[[Sequence[str]], Any]) -> None:
    """Raise `ValueError` if a saved tokenizer can't be built, which its first call does."""
    try:
        tokenize([])  # An intact tokenizer may fail on any real word, if it has no unknown token.
    except (ConfigError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # When the library's Rust code panics, that is no `Exception`.
        raise ValueError(f"the tokenizer doesn't work: {error}") from error


def subword_ids(words: Sequence[str], tokenizer: Any) -> list[list[int]]:
    """Tokenize each word by itself, and return its subword ids, with no special tokens."""
    # The leading space tells a byte-level tokenizer that a word starts here. Encoding and decoding
    # replaces lone surrogates, which aren't valid UTF-8.
    texts = [f" {compose(word)}".encode(errors="replace").decode() for word in words]
    return [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


VECTOR_CLASSES = {cls.kind: cls for cls in (WordVectors, SubwordVectors)}
