"""Selecting rows of a sparse COO or CSR tensor without scanning all of its entries."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.nn.kernels import coo_rows
from padless.nn.ragged import gather_rows
from padless.system.plural import counted

# PyTorch gives this warning once, for the first CSR tensor in a process. It needs no action.
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


def select_rows(matrix: Tensor, index: Any) -> Tensor:
    """Return `matrix[index]` for a sparse COO or CSR tensor, in the same layout.

    For CSR and coalesced COO, the cost depends on the selected entries, not on the whole matrix.
    An uncoalesced matrix is sorted on every call, so call `.coalesce()` once if you select from it
    often. Gradients flow to the matrix's values.

    Args:
        matrix: A sparse COO tensor, or a CSR tensor with no batch dimension: `[rows, ...]`.
        index: A one-dimensional tensor, array or list. Either row indices, which may be repeated,
            unsorted or negative, or a boolean mask `[rows]`.

    Returns:
        A sparse tensor `[selected rows, ...]` on the matrix's device.

    Raises:
        TypeError: If `matrix` has another layout.
        IndexError: If a row is out of range, or `index` has a wrong shape or dtype.

    Example:
        >>> import padless
        >>> import torch
        >>> matrix = torch.tensor([[1, 0], [0, 2], [3, 0]]).to_sparse()
        >>> padless.select_rows(matrix, [2, 0]).to_dense().tolist()
        [[3, 0], [1, 0]]
    """
    if matrix.layout == torch.sparse_csr and matrix.crow_indices().dim() == 1:
        return _select_csr(matrix, _row_indices(index, matrix))
    if matrix.layout == torch.sparse_coo and matrix.sparse_dim() > 0:
        return _select_coo(matrix.coalesce(), _row_indices(index, matrix))
    raise TypeError(
        "select_rows needs a COO or unbatched CSR tensor whose rows are sparse, "
        f"not a {matrix.layout} tensor of shape {tuple(matrix.shape)}"
    )


def csr_matrix(offsets: Tensor, columns: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """Wrap arrays as a CSR tensor without copying or checking them, so they must be valid."""
    return torch.sparse_csr_tensor(
        offsets, columns, values, tuple(shape), device=values.device, check_invariants=False
    )


def _select_csr(matrix: Tensor, rows: Tensor) -> Tensor:
    bounds, columns = matrix.crow_indices(), matrix.col_indices()
    entries, offsets = gather_rows(bounds.index_select(0, rows), bounds[1:].index_select(0, rows))
    # With repeated rows, the result can have too many entries for the matrix's int32 indices.
    fits = len(entries) <= torch.iinfo(bounds.dtype).max
    index_type = bounds.dtype if fits else torch.int64
    return csr_matrix(
        offsets.to(index_type),
        columns.index_select(0, entries).to(index_type),
        matrix.values().index_select(0, entries),
        (len(rows), *matrix.shape[1:]),
    )


def _select_coo(matrix: Tensor, rows: Tensor) -> Tensor:
    # Coalesced entries are sorted by row, so a binary search finds each row's entries.
    entry_rows, *other_dims = matrix.indices()
    if coo_rows.supports(entry_rows, rows):
        entries, new_rows = coo_rows.find_row_entries(entry_rows, rows)
    else:
        entries, new_rows = _find_row_entries_torch(entry_rows, rows)
    return torch.sparse_coo_tensor(
        torch.stack([new_rows, *(indices.index_select(0, entries) for indices in other_dims)]),
        matrix.values().index_select(0, entries),
        (len(rows), *matrix.shape[1:]),
        device=matrix.device,
        is_coalesced=True,
        check_invariants=False,
    )


def _find_row_entries_torch(entry_rows: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positions in sorted `entry_rows` that hold one of `rows`, and their new rows.

    Entry rows [0, 0, 4, 7] and rows [7, 0] give positions [3, 0, 1] and new rows [0, 1, 1].
    """
    # The searches for a row's start and end are adjacent, so the second one hits the CPU cache.
    starts, ends = _searchsorted(entry_rows, torch.stack([rows, rows + 1], dim=1)).unbind(1)
    entries, _ = gather_rows(starts, ends)
    return entries, torch.repeat_interleave(ends - starts, output_size=len(entries))


def _searchsorted(sorted_values: Tensor, queries: Tensor) -> Tensor:
    """For each query, return how many of `sorted_values` are smaller."""
    if sorted_values.is_contiguous():
        return torch.searchsorted(sorted_values, queries)
    # `to_sparse()` can leave non-contiguous indices, which `torch.searchsorted` would copy in full.
    # This binary search reads them in place.
    counts = torch.zeros_like(queries)
    for bit in reversed(range(len(sorted_values).bit_length())):
        candidate = (counts + 2**bit).clamp(max=len(sorted_values))
        counts = torch.where(sorted_values[candidate - 1] < queries, candidate, counts)
    return counts


def _row_indices(index: Any, matrix: Tensor) -> Tensor:
    """Convert any accepted index into non-negative int64 row indices, on the matrix's device."""
    size = matrix.shape[0]
    index = _as_tensor(index, size).to(matrix.device)
    if index.dim() != 1:
        raise IndexError(f"the index must have one dimension, not shape {tuple(index.shape)}")
    if index.dtype in (torch.bool, torch.uint8):  # PyTorch treats both dtypes as masks.
        if len(index) != size:
            hint = ""
            if index.dtype == torch.uint8:
                hint = "; a uint8 index is read as a mask, so use int64 for row indices"
            raise IndexError(
                f"a mask of length {len(index)} doesn't fit a matrix with {counted(size, 'row')}"
                f"{hint}"
            )
        return index.nonzero().squeeze(1)
    if len(index) == 0:
        return index.long()
    if index.is_floating_point() or index.is_complex():
        raise IndexError(f"the index must hold integers or booleans, not {index.dtype}")
    is_signed = index.dtype.is_signed
    index = index.long()
    low, high = map(int, torch.aminmax(index))
    if low < 0 and not is_signed:  # A uint64 too large for int64 has wrapped around.
        high = low + 2**64
    if low < -size or high >= size:
        bad_row = high if high >= size else low
        raise IndexError(f"row {bad_row} is out of range for {counted(size, 'row')}")
    return index % size if low < 0 else index


def _as_tensor(index: Any, size: int) -> Tensor:
    """Convert a list or an array that indexes `size` rows into a tensor."""
    if isinstance(index, Tensor):
        return index
    if hasattr(index, "__array__"):
        # Copy, since a tensor can't share an array that is reversed, read-only or byte-swapped.
        array = np.asarray(index)
        index = array.astype(array.dtype.newbyteorder("="))
    index = torch.as_tensor(index)
    if index.dtype == torch.uint8:  # NumPy reads uint8 as row indices, but PyTorch as a mask.
        if index.numel() != size:
            return index.long()
        if len(index[index > 0].unique()) > 1:
            raise IndexError(
                "a uint8 array could be a mask or row indices: convert it to bool or int64"
            )
    return index
