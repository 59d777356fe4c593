"""Reading a checkpoint, which needs no Lightning and runs none of the file's code."""

import re
import zipfile
from contextlib import nullcontext
from typing import Any

import fsspec
import torch

from padless.errors import ModelError


def load_checkpoint(file: Any, weights_only: bool = True) -> dict[str, Any]:
    """`file` is a path, an address such as s3://..., or an open file."""
    try:
        with fsspec.open(file) if "://" in str(file) else nullcontext(file) as source:
            _check_sums(source)
            checkpoint = torch.load(source, map_location="cpu", weights_only=weights_only)
        return {**checkpoint, "padless": dict(checkpoint["padless"])}
    except FileNotFoundError as error:
        raise ModelError(f"{file}: no such checkpoint") from error
    except Exception as error:  # A damaged archive fails in many ways.
        if refused := re.search(r"GLOBAL (\S+) was not an allowed", str(error)):
            raise ModelError(
                f"{file} holds a {refused[1]}, which isn't safe to load. The state that a "
                "callback, a module or a DataModule saves must be tensors and plain values."
            ) from error
        raise ModelError(f"{file} is damaged, or is not a padless checkpoint") from error


def _check_sums(source: Any) -> None:
    """A checkpoint is a zip archive, whose checksums `torch.load` ignores."""
    with zipfile.ZipFile(source) as archive:
        has_sums = any(part.CRC for part in archive.infolist())  # saving can be told to skip them
        if has_sums and (part := archive.testzip()):
            raise ValueError(f"{part} has changed")
    if hasattr(source, "seek"):
        source.seek(0)
