"""Where a kernel finds each token."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from padless.nn.ragged import to_offsets


class Layout(NamedTuple):
    """Tokens are counted in packed order. With no `reads` or `writes`, so are the rows."""

    batch_sizes: Tensor  # [steps]: the sentences still running at each step
    reads: Tensor | None = None  # [tokens]: each one's row of the inputs; tokens may share a row
    writes: Tensor | None = None  # [tokens]: each one's row of the outputs


def sum_by_row(values: list[Tensor], rows: Tensor, count: int) -> list[Tensor]:
    """For each, the same as `zeros(count, width).index_add_(0, rows, each)`, but faster."""
    by_row, offsets = rows.argsort(stable=True), to_offsets(rows.bincount(minlength=count))[:-1]
    return [F.embedding_bag(by_row, each, offsets, mode="sum") for each in values]
