"""From spelling to vectors, once for each distinct word of a batch."""

import torch
from torch import Tensor, nn

from padless.batch import EDGE, UNKNOWN, Words
from padless.errors import ConfigError
from padless.nn.char_cnn import CharCNN
from padless.nn.dropout import dropout
from padless.system.validation import Count, Fraction, Number, Whole


class Embedder(nn.Module):
    """A word's own vector, its characters, its features and its pretrained vector, side by side.

    A size of 0 leaves that part out.
    """

    def __init__(
        self,
        num_words: int,
        num_characters: int,
        num_features: int,
        pretrained_width: int,
        word_size: Whole = 100,
        char_size: Count = 30,
        char_filters: Whole = 50,
        char_width: Count = 3,
        feature_size: Whole = 50,
        pretrained_size: Whole = 150,
        word_dropout: Number = 0.5,
        pretrained_dropout: Fraction = 0.2,
    ) -> None:
        super().__init__()
        feature_size = feature_size if num_features else 0
        pretrained_size = pretrained_size if pretrained_width else 0
        self.output_size = word_size + char_filters + feature_size + pretrained_size
        if not self.output_size:
            raise ConfigError("model.embedder: every size is 0, which leaves nothing to read")
        self.word_dropout, self.pretrained_dropout = float(word_dropout), pretrained_dropout

        self.words = self.characters = self.features = self.pretrained = None
        if word_size:
            self.words = nn.Embedding(num_words, word_size)
            nn.init.normal_(self.words.weight, std=0.1)  # rare words stay near where they start
        if char_filters:
            self.characters = CharCNN(num_characters, char_size, char_filters, char_width, EDGE)
        if feature_size:
            self.features = nn.EmbeddingBag(num_features, feature_size, mode="sum")
            nn.init.normal_(self.features.weight, std=0.1)
        if pretrained_size:
            self.pretrained = nn.Linear(pretrained_width, pretrained_size)
        self._made = self.words, self.features

    @property
    def tables(self) -> list[nn.Embedding | nn.EmbeddingBag]:
        """The two that grow with the vocabulary, unless they have been replaced."""
        return [table for table in (self.words, self.features) if table and table in self._made]

    def forward(self, words: Words) -> Tensor:  # -> [words, output_size]
        parts = []
        if self.words is not None:
            parts.append(self.words(self._hide_rare(words)))
        if self.characters is not None:
            parts.append(self.characters(words.characters))
        if self.features is not None:
            parts.append(self.features(words.features.values, words.features.offsets[:-1]))
        if self.pretrained is not None:
            vectors = dropout(words.vectors, self.pretrained_dropout, self.training)
            parts.append(self.pretrained(vectors))
        return torch.cat(parts, dim=1)

    def _hide_rare(self, words: Words) -> Tensor:
        """In training, pass rare words off as unknown at times, to practise for real ones."""
        if not self.training or not self.word_dropout:
            return words.ids
        chance = self.word_dropout / (self.word_dropout + words.counts)
        return words.ids.masked_fill(torch.rand_like(chance) < chance, UNKNOWN)
