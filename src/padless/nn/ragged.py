"""Rows of uneven length, stored flat. Sentences, spellings and sparse rows are all such rows."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.tensor_dataclass import TensorDataclass


def to_offsets(lengths: Tensor) -> Tensor:
    """Where each row starts, then where the last one ends: [2, 0, 3] -> [0, 2, 2, 5]."""
    return F.pad(lengths.cumsum(0), (1, 0))


def gather_rows(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Return every position of the ranges `starts[i]:ends[i]`, and the offsets of the result.

    Starts [5, 0] and ends [8, 2] give positions [5, 6, 7, 0, 1] and offsets [0, 3, 5].
    The cost follows the positions returned, not the array they point into.
    """
    lengths = ends - starts
    offsets = to_offsets(lengths)
    shift = (starts - offsets[:-1]).repeat_interleave(lengths)
    return shift.add_(torch.arange(len(shift), device=shift.device)), offsets


def gather_rows_numpy(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for the collate, in NumPy, where a call on few rows costs a third as much."""
    lengths = ends - starts
    offsets = np.concatenate([[0], lengths.cumsum()])
    positions = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return positions, offsets


@dataclass
class Ragged(TensorDataclass):
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. This layout is known as CSR."""

    values: Tensor
    offsets: Tensor

    @classmethod
    def from_lists(cls, rows: Iterable[Iterable[int]]) -> "Ragged":
        values, offsets = array("q"), array("q", [0])
        for row in rows:
            values.extend(row)
            offsets.append(len(values))
        return cls(torch.from_numpy(np.asarray(values)), torch.from_numpy(np.asarray(offsets)))

    @classmethod
    def from_padded(cls, rows: Tensor, lengths: Tensor) -> "Ragged":
        """From `[..., longest]`, of which each row's first `lengths[...]` values count."""
        longest = rows.shape[-1]
        if lengths.shape != rows.shape[:-1] or lengths.is_floating_point():
            found = f"{lengths.dtype} {list(lengths.shape)}"
            raise ValueError(
                f"expected whole lengths of shape {list(rows.shape[:-1])}, not {found}"
            )
        lengths = lengths.long()
        if len(wrong := lengths[(lengths < 0) | (lengths > longest)]):
            raise ValueError(f"a length of {int(wrong[0])} doesn't fit rows of {longest}")
        is_real = torch.arange(longest, device=rows.device) < lengths.unsqueeze(-1)
        return cls(rows.masked_select(is_real), to_offsets(lengths.flatten()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    def row_of_value(self) -> Tensor:
        """The row that each value is in: offsets [0, 2, 2, 5] -> [0, 0, 2, 2, 2]."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.values))

    def select(self, rows: Tensor) -> "Ragged":
        """For the collate, so on the CPU."""
        bounds, chosen = self.offsets.numpy(), rows.numpy()
        positions, offsets = gather_rows_numpy(bounds[chosen], bounds[chosen + 1])
        return Ragged(torch.from_numpy(self.values.numpy()[positions]), torch.from_numpy(offsets))
