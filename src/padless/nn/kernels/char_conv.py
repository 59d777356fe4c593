"""A character CNN's convolution and max-pooling, with the search for the maximum in char_conv.c.

A convolution is linear, so a window's activation is a sum of one contribution for each of its
characters. A contribution depends only on the character and its place in the window, so it is
computed once, however often the character occurs.
"""

import ctypes

import numpy as np
import torch
from torch import Tensor, nn

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import is_unmodified
from padless.nn.kernels.tensor_memory import KernelTensors
from padless.nn.ragged import Ragged

# For a table of up to this many characters, computing the contributions of all of them is faster
# than finding the characters that a batch uses.
SMALL_ALPHABET = 256

# This mirrors the struct `WindowSearch` in char_conv.c, which gives each field's shape and meaning.
WindowSearch = library.struct(
    "words width alphabet filters edge shards", "characters offsets contributions best_ids"
)


def conv_max_pool(table: nn.Embedding, filters: nn.Linear, words: Ragged, edge: int) -> Tensor:
    """Return `[words, filters]`: each filter's highest activation over each word's windows.

    Each row of `words` is a word's character ids. Windows see the id `edge` beyond a word's ends.
    """
    characters = words.values.numpy()
    offsets = np.ascontiguousarray(words.offsets, np.int64)
    lengths = np.diff(offsets)
    if offsets[0] < 0 or (offsets > len(characters)).any() or (lengths < 0).any():
        raise ValueError(
            "the words' offsets must never decrease, and must lie between 0 and the number of "
            f"characters, {len(characters)}"
        )
    # The edge id goes last, so that it is checked and renumbered with the characters.
    with_edge = np.append(characters, edge).astype(np.int64, casting="safe")
    embeddings, ids = _alphabet(table, with_edge)
    contributions = filter_contributions(embeddings, filters)

    width, alphabet_size, num_filters = contributions.shape
    best_ids = torch.empty(width, len(words), num_filters, dtype=torch.long, device="cpu")
    tensors = KernelTensors()
    search = WindowSearch(
        len(words),
        width,
        alphabet_size,
        num_filters,
        int(ids[-1]),  # edge
        torch.get_num_threads(),  # shards
        ids.ctypes.data,
        offsets.ctypes.data,
        tensors.address("contributions", contributions, width, alphabet_size, num_filters),
        tensors.address("best_ids", best_ids, *best_ids.shape, dtype=torch.long),
    )
    library.untyped_function("find_best_windows")(ctypes.byref(search))

    # C only finds each best window. Summing its contributions here gives autograd the gradient.
    pooled = contributions.gather(1, best_ids).sum(0) + filters.bias
    if lengths.all():
        return pooled
    return pooled.masked_fill(torch.from_numpy(lengths == 0).unsqueeze(1), 0)


def filter_contributions(embeddings: Tensor, filters: nn.Linear) -> Tensor:
    """Return `[width, alphabet, filters]`: what each character adds at each place of a window."""
    by_place = filters.weight.unflatten(1, (-1, embeddings.shape[1])).permute(1, 2, 0)
    return embeddings.expand(len(by_place), -1, -1).bmm(by_place).contiguous()


def _alphabet(table: nn.Embedding, characters: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Return embeddings `[alphabet, size]`, and the row in them of each id in `characters`.

    A small, plain table is returned whole. Any other table is called on the distinct ids.
    """
    is_plain = is_unmodified(table, nn.Embedding) and not (table.sparse or table.max_norm)
    if is_plain and table.padding_idx is None and len(table.weight) <= SMALL_ALPHABET:
        if characters.min() < 0 or characters.max() >= len(table.weight):
            raise IndexError(
                f"a character id is out of range for an embedding table of size {len(table.weight)}"
            )
        return table.weight, characters
    distinct_ids, rows = np.unique(characters, return_inverse=True)
    return table(torch.from_numpy(distinct_ids)), rows.astype(np.int64, copy=False)
