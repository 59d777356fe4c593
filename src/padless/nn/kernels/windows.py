"""A character CNN's convolution and maximum, with windows.c."""

import ctypes

import numpy as np
import torch
from torch import Tensor, nn

from padless.nn.kernels import library
from padless.nn.ragged import Ragged

Windows = library.struct(
    "words width alphabet filters edge shares", "characters offsets terms winners"
)


def highest_responses(table: nn.Module, filters: nn.Linear, words: Ragged, edge: int) -> Tensor:
    """`[words, filters]`. A character is filtered once for each place, however often it occurs."""
    characters, offsets = words.values.numpy(), np.ascontiguousarray(words.offsets, np.int64)
    lengths = np.diff(offsets)
    if offsets[0] < 0 or (offsets > len(characters)).any() or (lengths < 0).any():
        raise ValueError(f"these offsets don't cut {len(characters)} characters into words")
    alphabet, numbers = np.unique(np.append(characters, edge), return_inverse=True)
    numbers = numbers.astype(np.int64, copy=False)
    vectors = table(torch.from_numpy(alphabet))  # [alphabet, size]
    by_place = filters.weight.unflatten(1, (-1, vectors.shape[1])).permute(1, 2, 0)
    terms = vectors.expand(len(by_place), -1, -1).bmm(by_place).contiguous()

    width, _, count = terms.shape  # [width, alphabet, filters]
    winners = torch.empty(width, len(words), count, dtype=torch.long, device="cpu")
    addresses = numbers.ctypes.data, offsets.ctypes.data, terms.data_ptr(), winners.data_ptr()
    job = Windows(len(words), *terms.shape, int(numbers[-1]), torch.get_num_threads(), *addresses)
    library.for_this_cpu("find_winners")(ctypes.byref(job))

    highest = terms.gather(1, winners).sum(0) + filters.bias
    if lengths.all():
        return highest
    return highest.masked_fill(torch.from_numpy(lengths == 0).unsqueeze(1), 0)
