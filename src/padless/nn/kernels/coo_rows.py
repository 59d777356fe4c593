"""Finding the entries of selected rows in a sparse COO matrix, with the searches in coo_rows.c."""

import ctypes

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import is_being_traced
from padless.nn.kernels.tensor_memory import KernelTensors


def supports(*indices: Tensor) -> bool:
    """Return True if the C library is loaded and can read these tensors: plain int64 on the CPU."""
    are_plain = all(type(i) is Tensor and i.is_cpu and i.dtype == torch.long for i in indices)
    return bool(library.instruction_set) and are_plain and not is_being_traced()


def find_row_entries(entry_rows: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positions in sorted `entry_rows` that hold one of `rows`, and their new rows.

    Entry rows [0, 0, 4, 7] and rows [7, 0] give positions [3, 0, 1] and new rows [0, 1, 1].
    """
    tensors = KernelTensors()

    def address(name: str, tensor: Tensor, size: int) -> int:
        return tensors.address(name, tensor, size, dtype=torch.long)

    # C reads `entry_rows` with its stride, because a contiguous copy would scan the whole matrix.
    size, count = len(entry_rows), len(rows)
    entry_rows, entry_rows_address = tensors.add(
        "entry_rows", entry_rows, size, dtype=torch.long, contiguous=False
    )
    starts = address("starts", rows.new_empty(count), count)
    ends = address("ends", rows.new_empty(count), count)
    find_rows = library.typed_function("find_rows", "pnnpnpp", returns=ctypes.c_int64)
    stride, rows_address = entry_rows.stride(0), address("rows", rows, count)
    num_entries = find_rows(entry_rows_address, size, stride, rows_address, count, starts, ends)

    entries, new_rows = rows.new_empty(num_entries), rows.new_empty(num_entries)
    outputs = address("entries", entries, num_entries), address("new_rows", new_rows, num_entries)
    library.typed_function("list_entries", "ppnpp")(starts, ends, count, *outputs)
    return entries, new_rows
