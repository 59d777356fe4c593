"""A vector for each word, from its characters."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.kernels import library
from padless.nn.kernels.char_conv import conv_max_pool
from padless.nn.kernels.dispatch import are_cpu_float32, is_unmodified
from padless.nn.packing import has_same_packing
from padless.nn.ragged import Ragged


class CharCNN(nn.Module):
    """A convolution over each word's characters, then the maximum of each filter.

    The characters of all words lie end to end, so a very long word costs only its own length.
    Beyond a word's ends, a window sees the character numbered `edge`.
    """

    def __init__(
        self, num_characters: int, size: int = 30, filters: int = 50, width: int = 3, edge: int = 0
    ) -> None:
        super().__init__()
        self.width, self.edge = width, edge
        self.table = nn.Embedding(num_characters, size)
        self.filters = nn.Linear(width * size, filters)  # a convolution is a linear map of windows

    def forward(self, characters: Any, lengths: Any = None) -> Any:
        """`[words, longest]` characters and `[words]` lengths give `[words, filters]`.

        More dimensions may come before the words, and packed input gives packed output.
        """
        if isinstance(characters, Ragged):
            return self._convolve(characters)
        if lengths is None:
            raise ValueError("CharCNN needs each word's length, to tell characters from padding")
        if isinstance(characters, PackedSequence):
            if not has_same_packing(characters, lengths):
                raise ValueError("CharCNN needs the words' lengths packed as their characters are")
            return characters._replace(data=self.forward(characters.data, lengths.data))
        if characters.is_floating_point():
            raise ValueError(f"CharCNN needs the characters' numbers, not {characters.dtype}")
        lengths = lengths.data if isinstance(lengths, PackedSequence) else lengths
        lengths = torch.as_tensor(lengths, device=characters.device)
        return self._convolve(Ragged.from_padded(characters.long(), lengths)).unflatten(
            0, lengths.shape
        )

    def _convolve(self, spellings: Ragged) -> Tensor:  # -> [words, filters]
        if self._suits_the_kernel():
            return conv_max_pool(self.table, self.filters, spellings, self.edge)
        characters, gap = spellings.values, self.width // 2
        index = torch.arange(len(characters), device=characters.device)

        # Put edge marks between the words, so that no window sees a neighbour: .the.cat.
        starts = index + gap * spellings.row_of_value()
        room = len(characters) + gap * len(spellings) + self.width
        spaced = characters.new_full((room,), self.edge)
        spaced[starts + gap] = characters
        windows = spaced.unfold(0, self.width, 1)[starts]  # [characters, width]

        responses = self.filters(self.table(windows).flatten(1))  # [characters, filters]
        if responses.is_cpu:
            return F.embedding_bag(index, responses, spellings.offsets[:-1], mode="max")
        return scattered_max(responses, spellings)

    def _suits_the_kernel(self) -> bool:
        is_usual = is_unmodified(self.filters, nn.Linear) and isinstance(self.table, nn.Embedding)
        if not (is_usual and library.instruction_set) or torch.is_autocast_enabled("cpu"):
            return False
        return are_cpu_float32([self.table.weight, self.filters.weight, self.filters.bias])


def scattered_max(values: Tensor, rows: Ragged) -> Tensor:
    """The same maximum for a GPU, where `embedding_bag`'s has no bf16 or deterministic gradient."""
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    owners = rows.row_of_value().unsqueeze(1).expand_as(values)
    lowest = values.new_full((len(rows), values.shape[1]), -torch.inf)
    highest = lowest.scatter_reduce(0, owners, values, "amax")
    return highest.masked_fill(rows.lengths.unsqueeze(1) == 0, 0)
