"""The embedder, which computes a vector for each distinct word of a batch from its spelling."""

import torch
from torch import Tensor, nn

from padless.batch import EDGE, UNKNOWN, Words
from padless.errors import ConfigError
from padless.nn.char_cnn import CharCNN
from padless.nn.dropout import dropout
from padless.system.validation import Fraction, NonNegativeFloat, NonNegativeInt, PositiveInt


class Embedder(nn.Module):
    """Concatenates a word embedding, a character CNN, feature embeddings and a pretrained vector.

    The first four arguments come from `Vocabulary.input_sizes`, and the rest from the config.

    Args:
        num_words: The number of word ids, including the id for unknown words.
        num_characters: The number of character ids.
        num_features: The number of feature ids: prefixes, suffixes, shapes and gazetteers.
        pretrained_width: The size of the frozen pretrained vectors, or 0 if there are none.
        word_size: The size of the word embedding. 0 leaves it out.
        char_size: The size of a character embedding.
        char_filters: The output size of the character CNN. 0 leaves it out.
        char_width: The character CNN's kernel size.
        feature_size: The size of the feature embeddings, which are summed. 0 leaves them out.
        pretrained_size: The size that the pretrained vector is projected to. 0 leaves it out.
        word_dropout: In training, a word that occurs `n` times in the training data is replaced by
            the unknown word with probability `word_dropout / (word_dropout + n)`.
        pretrained_dropout: The dropout rate on the pretrained vector.

    Example:
        >>> import padless
        >>> from padless.model.embedder import Embedder
        >>> module = padless.TaggingModule.for_data([(["Ada", "sings"], ["B-PER", "O"])])
        >>> sizes = module.vocabulary.input_sizes
        >>> embedder = Embedder(**sizes, word_size=8, char_filters=4, feature_size=0)
        >>> batch = module.collate([["Ada", "sings", "Ada"]])
        >>> embedder(batch.words).shape  # 2 distinct words, and 8 + 4 dimensions
        torch.Size([2, 12])
    """

    def __init__(
        self,
        num_words: int,
        num_characters: int,
        num_features: int,
        pretrained_width: int,
        word_size: NonNegativeInt = 100,
        char_size: PositiveInt = 30,
        char_filters: NonNegativeInt = 50,
        char_width: PositiveInt = 3,
        feature_size: NonNegativeInt = 50,
        pretrained_size: NonNegativeInt = 150,
        word_dropout: NonNegativeFloat = 0.5,
        pretrained_dropout: Fraction = 0.2,
    ) -> None:
        super().__init__()
        feature_size = feature_size if num_features else 0
        pretrained_size = pretrained_size if pretrained_width else 0
        self.output_size = word_size + char_filters + feature_size + pretrained_size
        if not self.output_size:
            raise ConfigError(
                "model.embedder: every size is 0, so the network would have no input. "
                "Set word_size or char_filters above 0."
            )
        self.word_dropout = float(word_dropout)
        self.pretrained_dropout = pretrained_dropout

        self.words = self.characters = self.features = self.pretrained = None
        if word_size:
            self.words = nn.Embedding(num_words, word_size)
            # Start small, because a rare word's embedding stays close to its initial value.
            nn.init.normal_(self.words.weight, std=0.1)
        if char_filters:
            self.characters = CharCNN(num_characters, char_size, char_filters, char_width, EDGE)
        if feature_size:
            self.features = nn.EmbeddingBag(num_features, feature_size, mode="sum")
            nn.init.normal_(self.features.weight, std=0.1)
        if pretrained_size:
            self.pretrained = nn.Linear(pretrained_width, pretrained_size)
        self._original_tables = self.words, self.features

    @property
    def tables(self) -> list[nn.Embedding | nn.EmbeddingBag]:
        """The word and feature embedding tables, which can get sparse updates.

        A table that user code has replaced since `__init__` is not included.
        """
        tables = self.words, self.features
        return [table for table in tables if table and table in self._original_tables]

    def forward(self, words: Words) -> Tensor:
        """Embed the distinct words of a batch.

        Args:
            words: `batch.words`.

        Returns:
            `[distinct words, output_size]`.
        """
        parts = []
        if self.words is not None:
            parts.append(self.words(self._apply_word_dropout(words)))
        if self.characters is not None:
            parts.append(self.characters(words.characters))
        if self.features is not None:
            parts.append(self.features(words.features.values, words.features.offsets[:-1]))
        if self.pretrained is not None:
            vectors = dropout(words.vectors, self.pretrained_dropout, self.training)
            parts.append(self.pretrained(vectors))
        return torch.cat(parts, dim=1)

    def _apply_word_dropout(self, words: Words) -> Tensor:
        """Return the word ids. In training, randomly replace some with UNKNOWN, mostly rare ones.

        This teaches the model to handle the unknown words that it will meet after training.
        """
        if not self.training or not self.word_dropout:
            return words.ids
        probability = self.word_dropout / (self.word_dropout + words.counts)
        return words.ids.masked_fill(torch.rand_like(probability) < probability, UNKNOWN)
