"""A character CNN, which computes a vector for each word from the word's characters."""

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
    """Embeds each word's characters, convolves them, and max-pools each filter over the word.

    Padding is never read. So a word's vector doesn't depend on its batch, and one very long word
    doesn't make the other words more expensive.

    Args:
        num_characters: The number of rows in the character embedding table.
        size: The size of a character embedding.
        filters: The number of convolution filters, which is the size of a word's vector.
        width: The kernel size: how many characters one window covers.
        edge: The character id that a window sees beyond either end of a word. Don't give this id
            to a real character.

    Example:
        >>> import padless
        >>> import torch
        >>> cnn = padless.nn.CharCNN(num_characters=10, filters=8)
        >>> characters = torch.tensor([[1, 2, 3], [4, 5, 0]])  # two words, the second one padded
        >>> cnn(characters, lengths=torch.tensor([3, 2])).shape
        torch.Size([2, 8])
    """

    def __init__(
        self, num_characters: int, size: int = 30, filters: int = 50, width: int = 3, edge: int = 0
    ) -> None:
        super().__init__()
        self.width = width
        self.edge = edge
        self.table = nn.Embedding(num_characters, size)
        # A convolution is a linear layer that is applied to each flattened window.
        self.filters = nn.Linear(width * size, filters)

    def forward(self, characters: Any, lengths: Any = None) -> Any:
        """Compute a vector for each word.

        Args:
            characters: Padded character ids `[..., words, longest]`, or a `PackedSequence` whose
                data is `[words, longest]`.
            lengths: The number of characters in each word, `[..., words]`. If `characters` is
                packed, a `PackedSequence` with the same packing. Required, except when this
                package's own models pass `characters` as a `Ragged`.

        Returns:
            `[..., words, filters]`, or a `PackedSequence` for packed input. A word of length 0
            gets zeros.

        Raises:
            ValueError: If `lengths` is missing or doesn't match `characters`, or if `characters`
                has a floating-point dtype.
        """
        if isinstance(characters, Ragged):
            return self._convolve(characters)
        if lengths is None:
            raise ValueError(
                "CharCNN needs each word's length, to tell characters from padding: pass lengths="
            )
        if isinstance(characters, PackedSequence):
            if not has_same_packing(characters, lengths):
                raise ValueError(
                    "CharCNN got packed characters, so lengths must be a PackedSequence too, "
                    "with the same batch_sizes and order of sentences"
                )
            return characters._replace(data=self.forward(characters.data, lengths.data))
        if characters.is_floating_point():
            raise ValueError(f"CharCNN needs integer character ids, not {characters.dtype}")
        if isinstance(lengths, PackedSequence):
            lengths = lengths.data
        lengths = torch.as_tensor(lengths, device=characters.device)
        words = Ragged.from_padded(characters.long(), lengths)
        return self._convolve(words).unflatten(0, lengths.shape)

    def _convolve(self, words: Ragged) -> Tensor:
        """Convolve and max-pool. Each row of `words` is a word's ids. Return `[words, filters]`."""
        if self._can_use_c_kernel():
            return conv_max_pool(self.table, self.filters, words, self.edge)
        characters = words.values
        gap = self.width // 2
        index = torch.arange(len(characters), device=characters.device)

        # Put `gap` edge ids between the words, so that no window reaches into the next word.
        # With "." for the edge id, "thecat" becomes ".the.cat.".
        window_starts = index + gap * words.row_of_value()
        spaced_length = len(characters) + gap * len(words) + self.width
        spaced = characters.new_full((spaced_length,), self.edge)
        spaced[window_starts + gap] = characters
        # Each character is looked up once, and not once for each of its windows, so that the
        # table's `scale_grad_by_freq` counts it once.
        in_window = torch.arange(self.width, device=index.device)
        window_positions = window_starts.unsqueeze(1) + in_window
        windows = F.embedding(window_positions, self.table(spaced))  # [characters, width, size]

        activations = self.filters(windows.flatten(1))  # [characters, filters]
        if activations.is_cpu:  # `embedding_bag` takes the maximum over each word's rows.
            return F.embedding_bag(index, activations, words.offsets[:-1], mode="max")
        return scattered_max(activations, words)

    def _can_use_c_kernel(self) -> bool:
        if not (is_unmodified(self.filters, nn.Linear) and isinstance(self.table, nn.Embedding)):
            return False
        if self.table.scale_grad_by_freq:  # The kernel looks up each distinct character only once.
            return False
        if not library.instruction_set or torch.is_autocast_enabled("cpu"):
            return False
        return are_cpu_float32([self.table.weight, self.filters.weight, self.filters.bias])


def scattered_max(values: Tensor, rows: Ragged) -> Tensor:
    """Max-pool `values` `[characters, filters]` over each of `rows`. An empty row gives zeros.

    This is for GPUs, where the gradient of `embedding_bag(mode="max")` isn't deterministic and
    doesn't support bf16.
    """
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    row_index = rows.row_of_value().unsqueeze(1).expand_as(values)
    initial = values.new_full((len(rows), values.shape[1]), -torch.inf)
    maxima = initial.scatter_reduce(0, row_index, values, "amax")
    return maxima.masked_fill(rows.lengths.unsqueeze(1) == 0, 0)
