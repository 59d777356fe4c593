"""Loading a checkpoint safely, without importing Lightning or running code from the file."""

import re
import zipfile
from contextlib import nullcontext
from typing import Any

import fsspec
import torch

from padless.errors import ModelError


def load_checkpoint(file: Any, weights_only: bool = True) -> dict[str, Any]:
    """Return a checkpoint's contents on the CPU, or raise a `ModelError` that says why not.

    `file` is a path, a URL such as s3://..., or an open file.
    """
    try:
        with fsspec.open(file) if "://" in str(file) else nullcontext(file) as source:
            _verify_checksums(source)
            checkpoint = torch.load(source, map_location="cpu", weights_only=weights_only)
        # This line raises if the "padless" entry is missing or isn't a dict.
        return {**checkpoint, "padless": dict(checkpoint["padless"])}
    except FileNotFoundError as error:
        raise ModelError(f"{file}: no such checkpoint") from error
    except Exception as error:  # A damaged file can raise almost any type of exception.
        if unsafe_class := re.search(r"GLOBAL (\S+) was not an allowed", str(error)):
            raise ModelError(
                f"{file} holds a {unsafe_class[1]}, which isn't safe to load. The state that a "
                "callback, a module or a DataModule saves must be tensors and plain values."
            ) from error
        raise ModelError(f"{file} is damaged, or is not a padless checkpoint") from error


def _verify_checksums(source: Any) -> None:
    """Raise if the checkpoint, a zip archive, fails its CRC checks, which `torch.load` skips."""
    with zipfile.ZipFile(source) as archive:
        # `torch.save` can be configured to write no checksums, and then all of them are 0.
        if any(member.CRC for member in archive.infolist()):
            damaged_member = archive.testzip()
            if damaged_member:
                raise ValueError(f"{damaged_member} doesn't match its checksum")
    if hasattr(source, "seek"):
        source.seek(0)
