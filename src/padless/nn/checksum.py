"""A checksum of tensors, to detect a saved file that was corrupted or changed."""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def checksum(tensors: Mapping[str, "Tensor | np.ndarray"]) -> int:
    """Return a CRC-32 of the names, shapes, element sizes and bytes of CPU tensors or arrays."""
    crc = 0
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {list(tensor.shape)} {tensor.itemsize}".encode(), crc)
        if 0 not in tensor.shape:
            crc = zlib.crc32(_as_flat_array(tensor).data, crc)
    return crc


def _as_flat_array(tensor: "Tensor | np.ndarray") -> np.ndarray:
    if isinstance(tensor, np.ndarray):
        return tensor.reshape(-1)
    import torch

    return tensor.reshape(-1).view(torch.uint8).numpy()  # as bytes, since NumPy has no bfloat16
