"""Reading and writing a model's safetensors files, each with a checksum in its metadata."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from padless.nn.checksum import checksum
from padless.system import atomic
from padless.tagging.saved.needs_pytorch import require_pytorch

NUMPY_DTYPES = {"F16", "F32", "F64"}  # safetensors' names for the floats that NumPy has


def write_tensors(path: Path, tensors: Mapping[str, Any], **metadata: str) -> None:
    """Write PyTorch tensors atomically. The `metadata` goes into the same file."""
    from safetensors.torch import save

    atomic.write_bytes(path, save(dict(tensors), {"crc32": str(checksum(tensors)), **metadata}))


def read_tensors(path: Path, as_arrays: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a file's tensors and metadata. Raise `ValueError` if it fails its checksum or has NaN.

    With `as_arrays`, the tensors are NumPy arrays, unless NumPy lacks one of their dtypes.
    """
    with safe_open(path, "np") as file:
        names = file.keys()
        dtypes = {file.get_slice(name).get_dtype() for name in names}
    as_arrays = as_arrays and dtypes <= NUMPY_DTYPES
    if not as_arrays:
        require_pytorch(path, f"it has tensors of the dtypes {', '.join(sorted(dtypes))}")
    with safe_open(path, "np" if as_arrays else "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata() or {}
    # Other programs write no checksum.
    if metadata.get("crc32") not in (None, str(checksum(tensors))):
        raise ValueError("its tensors have changed since it was written (the checksum differs)")
    refuse_nan(tensors)
    return tensors, metadata


def refuse_nan(tensors: Mapping[str, Any]) -> None:
    """Raise `ValueError` if any tensor or array contains NaN."""
    for name, tensor in tensors.items():
        # Only NaN differs from itself. A module's state dict may hold other objects too.
        if hasattr(tensor, "shape") and (tensor != tensor).any():
            raise ValueError(f"{name} holds NaN")
