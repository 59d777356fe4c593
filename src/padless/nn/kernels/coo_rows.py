"""Finding the entries of selected rows in a sparse COO matrix, with the searches in coo_rows.c."""

import ctypes

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import is_being_traced


def supports(*indices: Tensor) -> bool:
    """Return True if the C library is loaded and can read these tensors: plain int64 on the CPU."""
    are_plain = all(type(i) is Tensor and i.is_cpu and i.dtype == torch.long for i in indices)
    return bool(library.instruction_set) and are_plain and not is_being_traced()


def find_row_entries(entry_rows: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positions in sorted `entry_rows` that hold one of `rows`, and their new rows.

    Entry rows [0, 0, 4, 7] and rows [7, 0] give positions [3, 0, 1] and new rows [0, 1, 1].
    """
    rows = rows.contiguous()
    count = len(rows)
    starts, ends = torch.empty_like(rows), torch.empty_like(rows)
    find_rows = library.typed_function("find_rows", "pnnpnpp", returns=ctypes.c_int64)
    num_entries = find_rows(
        entry_rows.data_ptr(),
        len(entry_rows),
        entry_rows.stride(0),
        rows.data_ptr(),
        count,
        starts.data_ptr(),
        ends.data_ptr(),
    )
    entries, new_rows = rows.new_empty(num_entries), rows.new_empty(num_entries)
    list_entries = library.typed_function("list_entries", "ppnpp")
    list_entries(starts.data_ptr(), ends.data_ptr(), count, entries.data_ptr(), new_rows.data_ptr())
    return entries, new_rows
