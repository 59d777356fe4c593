"""The entries of a COO matrix's rows, with coo_rows.c."""

import ctypes

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import is_being_traced


def supports(*indices: Tensor) -> bool:
    are_plain = all(type(i) is Tensor and i.is_cpu and i.dtype == torch.long for i in indices)
    return bool(library.instruction_set) and are_plain and not is_being_traced()


def find_row_entries(ordered: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each place where `ordered` has a wanted number, and which of the wanted it is."""
    wanted, count = wanted.contiguous(), len(wanted)
    starts, ends = torch.empty_like(wanted), torch.empty_like(wanted)
    among = ordered.data_ptr(), len(ordered), ordered.stride(0)
    bounds = starts.data_ptr(), ends.data_ptr()
    find_rows = library.function("find_rows", "pnnpnpp", returns=ctypes.c_int64)
    total = find_rows(*among, wanted.data_ptr(), count, *bounds)
    entries, owners = wanted.new_empty(total), wanted.new_empty(total)
    library.function("list_entries", "ppnpp")(*bounds, count, entries.data_ptr(), owners.data_ptr())
    return entries, owners
