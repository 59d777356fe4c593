"""The packed layout: tokens in the order that a recurrent network reads them.

    sentences    token order     packed order (longest sentence first)
    a0 a1        a0 a1 b0 b1 b2  step 0: b0 a0 | step 1: b1 a1 | step 2: b2
    b0 b1 b2                     batch_sizes = [2, 2, 1]

Reading every sentence from its end gives steps of the same sizes (b2 a1 | b1 a0 | b0), so the
backward direction is a forward run in another order. A change of layout is one gather.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from padless.nn.tensor_dataclass import ON_CPU, TensorDataclass


@dataclass
class Packing(TensorDataclass):
    lengths: Tensor = field(metadata=ON_CPU)  # [sentences], each at least 1
    batch_sizes: Tensor = field(metadata=ON_CPU)  # [steps]: sentences still running at each step
    longest_first: Tensor  # [sentences]: which sentence is in each row of a step
    order: Tensor  # [2, tokens]: the token at each packed position, forwards and backwards
    position: Tensor  # [2, tokens]: the packed position of each token; the inverse of `order`

    @classmethod
    def from_lengths(cls, lengths: Tensor) -> "Packing":
        # In NumPy, whose calls on so few numbers take a third of the time.
        sizes = lengths.numpy()
        longest_first = (-sizes).argsort(kind="stable")
        batch_sizes = len(sizes) - np.bincount(sizes).cumsum()[:-1]
        sentence, steps = token_coordinates(sizes)
        position = (batch_sizes.cumsum() - batch_sizes)[steps] + longest_first.argsort()[sentence]
        order = np.empty_like(position)
        order[0, position[0]] = order[1, position[1]] = np.arange(len(sentence))
        return cls(lengths, *map(torch.from_numpy, (batch_sizes, longest_first, order, position)))

    @classmethod
    def from_batch_sizes(cls, batch_sizes: Tensor) -> "Packing":
        """That of a `PackedSequence`, with its sentences numbered from the longest."""
        return cls.from_lengths(len(batch_sizes) - batch_sizes.bincount().cumsum(0)[:-1])

    def first_and_last(self) -> tuple[Tensor, Tensor]:
        """The tokens that start a sentence, and those that end one."""
        first, last = self.order[:, : len(self.lengths)]
        return first, last

    def pack(self, values: Tensor) -> PackedSequence:
        """Turn `[tokens, ...]` into what `pack_sequence(..., enforce_sorted=False)` gives."""
        packed = values.index_select(0, self.order[0])
        return PackedSequence(packed, self.batch_sizes, self.longest_first)

    def unpack(self, packed: PackedSequence) -> Tensor:
        return packed.data.index_select(0, self.position[0])


def has_same_packing(one: PackedSequence, other: object) -> bool:
    """Do their rows stand for the same tokens?"""
    if not (isinstance(other, PackedSequence) and one.batch_sizes.equal(other.batch_sizes)):
        return False
    if one.sorted_indices is other.sorted_indices:  # as from `pack_collate`; comparing stalls a GPU
        return True
    as_given = torch.arange(int(one.batch_sizes[0]))
    orders = [as_given if each[2] is None else each[2].cpu() for each in (one, other)]
    return orders[0].equal(orders[1])


def token_coordinates(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each token's sentence `[tokens]`, and its step from the start and the end `[2, tokens]`."""
    sentence = np.arange(len(lengths)).repeat(lengths)
    step = np.arange(len(sentence)) - (lengths.cumsum() - lengths)[sentence]
    return sentence, np.array([step, lengths[sentence] - 1 - step])
