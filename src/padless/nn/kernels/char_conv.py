"""A character CNN's convolution and maximum, with char_conv.c."""

import ctypes

import numpy as np
import torch
from torch import Tensor, nn

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import is_unmodified
from padless.nn.ragged import Ragged

SMALL_ALPHABET = 256  # filtering so many characters is quicker than finding those in use

Windows = library.struct(
    "words width alphabet filters edge shares", "characters offsets terms winners"
)


def conv_max_pool(table: nn.Embedding, filters: nn.Linear, words: Ragged, edge: int) -> Tensor:
    """`[words, filters]`. A character is filtered once for each place, however often it occurs."""
    characters, offsets = words.values.numpy(), np.ascontiguousarray(words.offsets, np.int64)
    lengths = np.diff(offsets)
    if offsets[0] < 0 or (offsets > len(characters)).any() or (lengths < 0).any():
        raise ValueError(f"these offsets don't cut {len(characters)} characters into words")
    vectors, numbers = _alphabet(
        table, np.append(characters, edge).astype(np.int64, casting="safe")
    )
    terms = filter_contributions(vectors, filters)

    width, _, count = terms.shape
    winners = torch.empty(width, len(words), count, dtype=torch.long, device="cpu")
    addresses = numbers.ctypes.data, offsets.ctypes.data, terms.data_ptr(), winners.data_ptr()
    job = Windows(len(words), *terms.shape, int(numbers[-1]), torch.get_num_threads(), *addresses)
    library.for_this_cpu("find_winners")(ctypes.byref(job))

    highest = terms.gather(1, winners).sum(0) + filters.bias
    if lengths.all():
        return highest
    return highest.masked_fill(torch.from_numpy(lengths == 0).unsqueeze(1), 0)


def filter_contributions(vectors: Tensor, filters: nn.Linear) -> Tensor:
    """`[width, alphabet, filters]`: what each character adds at each place of a window."""
    by_place = filters.weight.unflatten(1, (-1, vectors.shape[1])).permute(1, 2, 0)
    return vectors.expand(len(by_place), -1, -1).bmm(by_place).contiguous()


def _alphabet(table: nn.Embedding, characters: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Vectors `[alphabet, size]`, and each character's row. A large table gives only those used."""
    is_plain = is_unmodified(table, nn.Embedding) and not (table.sparse or table.max_norm)
    if is_plain and table.padding_idx is None and len(table.weight) <= SMALL_ALPHABET:
        if characters.min() < 0 or characters.max() >= len(table.weight):
            raise IndexError(f"a character is out of range for a table of {len(table.weight)}")
        return table.weight, characters
    alphabet, numbers = np.unique(characters, return_inverse=True)
    return table(torch.from_numpy(alphabet)), numbers.astype(np.int64, copy=False)
