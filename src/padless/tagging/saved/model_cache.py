"""The cache of downloaded and unpacked models. It has a folder for each version of each model."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from padless.errors import ModelError
from padless.tagging.cache_folder import cache_folder

SECONDS_IN_USE = 600  # For this long, another process may still be reading what it fetched.
COMPLETE = "[!.]*"  # matches the folders of versions, but not one that is still being written


def cached_copy(
    key: str, version: object, sources: Mapping[str, str], copy: Callable[[str, str], object]
) -> Path:
    """Return the folder of one version of the model `key`, which appears only once it is complete.

    If the version is new, call `copy(source, target)` for each of the `sources`, by file name.
    """
    folder = _versions_folder(key) / _hash(repr(version))
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".", dir=folder.parent)
    except OSError as error:
        advice = "Set PADLESS_CACHE to a folder that can be written"
        raise ModelError(f"can't use {folder.parent}: {error.strerror}. {advice}") from error
    with scratch:
        complete = Path(scratch.name, "model")
        complete.mkdir()
        for name, source in sources.items():
            copy(source, str(complete / name))
        try:
            complete.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise, another process has just made the same copy.
                raise
    return folder


def newest_copy(key: str) -> Path | None:
    copies = _versions_folder(key).glob(COMPLETE)
    return max(copies, key=lambda folder: folder.stat().st_mtime, default=None)


def remove_other_versions(folder: Path) -> None:
    """Mark this version as the newest, and remove the others unless they may be in use."""
    with suppress(OSError):  # The cache may be read-only, or another process may be doing the same.
        os.utime(folder)
        for other in set(folder.parent.glob(COMPLETE)) - {folder}:
            if other.stat().st_mtime < time.time() - SECONDS_IN_USE:
                shutil.rmtree(other)


def _versions_folder(key: str) -> Path:
    return cache_folder() / "models" / _hash(key)


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
