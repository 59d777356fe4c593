"""From spelling to vectors, once for each distinct word of a batch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from padless.batch import EDGE, UNKNOWN, Words
from padless.errors import ConfigError
from padless.nn.dropout import dropout
from padless.nn.ragged import Ragged


class CharCNN(nn.Module):
    """A convolution over each word's characters, then the maximum of each filter.

    The characters of all words lie end to end, so a very long word costs only its own length.
    """

    def __init__(self, num_characters: int, size: int, filters: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.table = nn.Embedding(num_characters, size)
        self.filters = nn.Linear(width * size, filters)  # a convolution is a linear map of windows

    def forward(self, spellings: Ragged) -> Tensor:  # -> [words, filters]
        characters, gap = spellings.values, self.width // 2
        index = torch.arange(len(characters), device=characters.device)

        # Put edge marks between the words, so that no window sees a neighbour: .the.cat.
        starts = index + gap * spellings.row_of_value()
        spaced = characters.new_full((len(characters) + gap * len(spellings) + self.width,), EDGE)
        spaced[starts + gap] = characters
        windows = spaced.unfold(0, self.width, 1)[starts]  # [characters, width]

        responses = self.filters(self.table(windows).flatten(1))  # [characters, filters]
        if responses.is_cpu:
            return F.embedding_bag(index, responses, spellings.offsets[:-1], mode="max")
        return scattered_max(responses, spellings)


def scattered_max(values: Tensor, rows: Ragged) -> Tensor:
    """The same maximum for a GPU, where `embedding_bag`'s has no bf16 or deterministic gradient."""
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    owners = rows.row_of_value().unsqueeze(1).expand_as(values)
    lowest = values.new_full((len(rows), values.shape[1]), -torch.inf)
    highest = lowest.scatter_reduce(0, owners, values, "amax")
    return highest.masked_fill(rows.lengths.unsqueeze(1) == 0, 0)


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
        word_size: int = 100,
        char_size: int = 30,
        char_filters: int = 50,
        char_width: int = 3,
        feature_size: int = 50,
        pretrained_size: int = 150,
        word_dropout: float = 0.5,
        pretrained_dropout: float = 0.2,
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
            self.characters = CharCNN(num_characters, char_size, char_filters, char_width)
        if feature_size:
            self.features = nn.EmbeddingBag(num_features, feature_size, mode="sum")
            nn.init.normal_(self.features.weight, std=0.1)
        if pretrained_size:
            self.pretrained = nn.Linear(pretrained_width, pretrained_size)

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
