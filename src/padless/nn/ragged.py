"""Ragged arrays: rows of different lengths, stored as one flat tensor and the rows' offsets.

Sentences of tokens, words of characters and the rows of a sparse matrix all use this layout.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.tensor_dataclass import TensorDataclass


def to_offsets(lengths: Tensor) -> Tensor:
    """Return where each row starts, then where the last row ends: [2, 0, 3] -> [0, 2, 2, 5]."""
    return F.pad(lengths.cumsum(0), (1, 0))


def gather_rows(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Return every position of the ranges `starts[i]:ends[i]`, and the offsets of the result.

    Starts [5, 0] and ends [8, 2] give positions [5, 6, 7, 0, 1] and offsets [0, 3, 5].
    The cost is proportional to the number of positions, however large the array that they index.
    """
    lengths = ends - starts
    offsets = to_offsets(lengths)
    shift = (starts - offsets[:-1]).repeat_interleave(lengths)
    return shift.add_(torch.arange(len(shift), device=shift.device)), offsets


def gather_rows_numpy(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do `gather_rows` in NumPy, which takes a third of the time on the few rows of one batch."""
    lengths = ends - starts
    offsets = np.concatenate([[0], lengths.cumsum()])
    positions = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return positions, offsets


@dataclass
class Ragged(TensorDataclass):
    """Rows of different lengths, in CSR layout: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Tensor
    offsets: Tensor  # [rows + 1]

    @classmethod
    def from_lists(cls, rows: Iterable[Iterable[int]]) -> "Ragged":
        values, offsets = array("q"), array("q", [0])  # "q" is int64
        for row in rows:
            values.extend(row)
            offsets.append(len(values))
        return cls(torch.from_numpy(np.asarray(values)), torch.from_numpy(np.asarray(offsets)))

    @classmethod
    def from_padded(cls, rows: Tensor, lengths: Tensor) -> "Ragged":
        """Drop the padding from `rows` `[..., longest]`, given each row's length `[...]`."""
        longest = rows.shape[-1]
        if lengths.shape != rows.shape[:-1] or lengths.is_floating_point():
            actual = f"{lengths.dtype} {list(lengths.shape)}"
            raise ValueError(
                f"expected integer lengths of shape {list(rows.shape[:-1])}, not {actual}"
            )
        lengths = lengths.long()
        bad_lengths = lengths[(lengths < 0) | (lengths > longest)]
        if len(bad_lengths):
            raise ValueError(
                f"a length of {int(bad_lengths[0])} doesn't fit the padded rows: "
                f"each length must be between 0 and their width, {longest}"
            )
        mask = torch.arange(longest, device=rows.device) < lengths.unsqueeze(-1)
        return cls(rows.masked_select(mask), to_offsets(lengths.flatten()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    def row_of_value(self) -> Tensor:
        """Return the row that each value is in: offsets [0, 2, 2, 5] -> [0, 0, 2, 2, 2]."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.values))

    def select(self, rows: Tensor) -> "Ragged":
        """Return the rows with these indices. Works on the CPU only, where batches are collated."""
        bounds, indices = self.offsets.numpy(), rows.numpy()
        positions, offsets = gather_rows_numpy(bounds[indices], bounds[indices + 1])
        return Ragged(torch.from_numpy(self.values.numpy()[positions]), torch.from_numpy(offsets))
