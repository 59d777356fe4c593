"""Selecting rows of a sparse tensor without scanning it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.nn.kernels import coo_rows as compiled
from padless.nn.ragged import gather_rows

# PyTorch says this once to whoever makes the first CSR tensor. There is nothing to act on.
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


def select_rows(matrix: Tensor, index: Any) -> Tensor:
    """Return `matrix[index]` for a sparse COO or CSR tensor, in the same layout.

    `index` is a tensor, array or list of row numbers (repeated, unsorted or negative as you
    like), or a mask over the rows. Gradients flow to the matrix's values.

    For CSR and coalesced COO the cost follows the selected entries. An uncoalesced matrix is
    sorted on every call, so call `.coalesce()` once if you select from it often.
    """
    if matrix.layout == torch.sparse_csr and matrix.crow_indices().dim() == 1:
        return _select_csr(matrix, _row_numbers(index, matrix))
    if matrix.layout == torch.sparse_coo and matrix.sparse_dim() > 0:
        return _select_coo(matrix.coalesce(), _row_numbers(index, matrix))
    raise TypeError(
        "select_rows needs a COO or unbatched CSR tensor whose rows are sparse, "
        f"not a {matrix.layout} tensor of shape {tuple(matrix.shape)}"
    )


def csr_matrix(offsets: Tensor, columns: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """Wrap valid arrays as a CSR tensor, with no copy and no check."""
    return torch.sparse_csr_tensor(
        offsets, columns, values, tuple(shape), device=values.device, check_invariants=False
    )


def _select_csr(matrix: Tensor, rows: Tensor) -> Tensor:
    bounds, columns = matrix.crow_indices(), matrix.col_indices()
    entries, offsets = gather_rows(bounds.index_select(0, rows), bounds[1:].index_select(0, rows))
    fits = len(entries) <= torch.iinfo(bounds.dtype).max  # repeated rows can outgrow int32
    index_type = bounds.dtype if fits else torch.int64
    return csr_matrix(
        offsets.to(index_type),
        columns.index_select(0, entries).to(index_type),
        matrix.values().index_select(0, entries),
        (len(rows), *matrix.shape[1:]),
    )


def _select_coo(matrix: Tensor, rows: Tensor) -> Tensor:
    # Coalesced entries are sorted by row, so a binary search finds where each row lies.
    old_rows, *others = matrix.indices()
    find = compiled.find_row_entries if compiled.supports(old_rows, rows) else _entries_of
    entries, new_rows = find(old_rows, rows)
    return torch.sparse_coo_tensor(
        torch.stack([new_rows, *(other.index_select(0, entries) for other in others)]),
        matrix.values().index_select(0, entries),
        (len(rows), *matrix.shape[1:]),
        device=matrix.device,
        is_coalesced=True,
        check_invariants=False,
    )


def _entries_of(ordered: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each place where `ordered` has a wanted number, and which of the wanted it is."""
    # A row's two searches stand side by side, so that the second finds its path in the cache.
    starts, ends = _search(ordered, torch.stack([wanted, wanted + 1], dim=1)).unbind(1)
    entries, _ = gather_rows(starts, ends)
    return entries, torch.repeat_interleave(ends - starts, output_size=len(entries))


def _search(ordered: Tensor, wanted: Tensor) -> Tensor:
    """For each wanted number, count the smaller ones in `ordered`."""
    if ordered.is_contiguous():
        return torch.searchsorted(ordered, wanted)
    # `to_sparse()` can leave strided indices, and searchsorted would copy them all.
    smaller = torch.zeros_like(wanted)
    for bit in reversed(range(len(ordered).bit_length())):
        trial = (smaller + 2**bit).clamp(max=len(ordered))
        smaller = torch.where(ordered[trial - 1] < wanted, trial, smaller)
    return smaller


def _row_numbers(index: Any, matrix: Tensor) -> Tensor:
    """Turn any accepted index into row numbers from 0, on the matrix's device."""
    size = matrix.shape[0]
    index = _as_tensor(index, size).to(matrix.device)
    if index.dim() != 1:
        raise IndexError(f"the index must have one dimension, not shape {tuple(index.shape)}")
    if index.dtype in (torch.bool, torch.uint8):  # PyTorch takes both for masks
        if len(index) != size:
            hint = "; as row numbers, give int64" if index.dtype == torch.uint8 else ""
            raise IndexError(f"a mask of {len(index)} values doesn't fit {size} rows{hint}")
        return index.nonzero().squeeze(1)
    if len(index) == 0:
        return index.long()
    if index.is_floating_point() or index.is_complex():
        raise IndexError(f"the index must hold integers or booleans, not {index.dtype}")
    signed, index = index.dtype.is_signed, index.long()
    low, high = map(int, torch.aminmax(index))
    if low < 0 and not signed:  # a uint64 too large for int64
        high = low + 2**64
    if low < -size or high >= size:
        raise IndexError(f"row {high if high >= size else low} is out of range for {size} rows")
    return index % size if low < 0 else index


def _as_tensor(index: Any, size: int) -> Tensor:
    if isinstance(index, Tensor):
        return index
    if hasattr(index, "__array__"):
        # A copy, since a tensor can't share what is reversed, read-only or in another byte order.
        array = np.asarray(index)
        index = array.astype(array.dtype.newbyteorder("="))
    index = torch.as_tensor(index)
    if index.dtype == torch.uint8:  # from NumPy, where it means row numbers, to PyTorch
        if index.numel() != size:
            return index.long()
        if len(index[index > 0].unique()) > 1:
            raise IndexError("a uint8 array could be a mask or row numbers: give bool or int64")
    return index
