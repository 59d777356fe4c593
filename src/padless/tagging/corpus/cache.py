"""The disk cache for parsed corpora, vocabularies, encoded words and pretrained vectors.

Each entry is a safetensors file that is built once, and then memory-mapped by every rank,
DataLoader worker and sweep job.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from padless.errors import DataError, PadlessError
from padless.nn.checksum import checksum
from padless.system import atomic
from padless.system.notices import log
from padless.tagging.cache_folder import cache_folder

Entry = dict[str, Any]  # each value is a tensor, or is JSON-serializable
ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
UNUSED_DAYS = 30  # an entry that is not opened for this long is deleted
LOCK_TIMEOUT = 300  # seconds to wait for another job that is building the same entry
# The source files whose contents are part of a cache key, by default.
READER_CODE = ("tagging/corpus/*.py", "tagging/formats/**/*.py", "tagging/pretrained/*.py")


def cached(key: Any, build: Callable[[], Entry]) -> Entry:
    """Return the entry for a JSON-serializable `key`. On a cache miss, `build()` makes it."""
    return cached_at(entry_path(key), build)


def entry_path(key: Any, code: tuple[str, ...] = READER_CODE) -> Path:
    """Return the cache file for `key`. `code` has globs for the source files that it depends on."""
    name = hashlib.sha256(json.dumps([key, _code_digest(code)]).encode()).hexdigest()[:32]
    return cache_folder() / f"{name}.safetensors"


def cached_at(path: Path, build: Callable[[], Entry], wait: bool = True) -> Entry:
    """Return the entry at `path`. If it is missing or damaged, build and save it under a lock.

    With `wait=False`, return an empty dict at once if another process is building the entry.
    """
    if entry := _load_entry(path):
        return entry
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock")).acquire(timeout=LOCK_TIMEOUT if wait else 0)
    except OSError as error:
        if not wait and isinstance(error, TimeoutError):
            return {}
        _warn_without_cache(error)
        return build()
    with lock:
        # Another process may have built the entry while this one waited for the lock.
        if entry := _load_entry(path):
            return entry
        if path.exists():
            log.warning("rebuilding the damaged cache file %s", path)
        entry = build()
        _save_entry(path, entry)
    return _load_entry(path) or entry  # Prefer the memory-mapped copy, which processes share.


def cached_file(path: Path, options: Any, read: Callable[[], Entry]) -> Entry:
    """Return `read()`, cached under the contents of the file at `path` and the `options`."""
    # A pipe can be read only once, so it can't be hashed first.
    return cached([file_digest(path), options], read) if path.is_file() else read()


def file_digest(path: Path) -> str:
    """Return the SHA-256 hash of a file's contents."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise DataError(path, None, f"can't be read: {error.strerror}") from error
    return digest.hexdigest()


@cache
def _code_digest(patterns: tuple[str, ...]) -> list[str]:
    """Hash source files for a cache key, so that editing a reader or a feature rebuilds entries."""
    package = Path(__file__).parents[2]
    files = [path for pattern in patterns for path in package.glob(pattern)]
    return [file_digest(path) for path in sorted(files)]


def _load_entry(path: Path) -> Entry | None:
    """Return the entry at `path`, or None if the file is missing or damaged."""
    try:
        tensors = load_file(path)
        if tensors.pop("checksum").item() != checksum(tensors):
            return None
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError):
        return None
    with suppress(OSError):
        os.utime(path)  # Mark the entry as used, so that `_remove_unused` keeps it.
    return {**json.loads(tensors.pop("json").numpy().tobytes()), **tensors}


def _save_entry(path: Path, entry: Entry) -> None:
    """Save an entry with a checksum. The values that aren't tensors go into one JSON tensor."""
    tensors = {name: value for name, value in entry.items() if isinstance(value, Tensor)}
    text = json.dumps({name: value for name, value in entry.items() if name not in tensors})
    tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    try:
        atomic.write_bytes(path, save({**tensors, "checksum": torch.tensor(checksum(tensors))}))
    except PadlessError as error:
        _warn_without_cache(error)
    _remove_unused(path.parent)


def _warn_without_cache(cause: Exception) -> None:
    log.warning("working without a cache (set PADLESS_CACHE to use another folder): %s", cause)


def _remove_unused(folder: Path) -> None:
    """Delete the entries, and the leftovers of interrupted writes, older than `UNUSED_DAYS`."""
    for path in folder.glob("*.safetensors*"):
        with suppress(OSError, SafetensorError):
            if path.lstat().st_mtime > time.time() - UNUSED_DAYS * 86400:
                continue
            temporary = atomic.SCRATCH.fullmatch(path.name)
            if temporary and ENTRY_NAME.fullmatch(temporary[1]):
                path.unlink()
            elif ENTRY_NAME.fullmatch(path.name) and _is_entry(path):
                path.unlink()
                path.with_suffix(".lock").unlink()


def _is_entry(path: Path) -> bool:
    """Return True if the cache wrote this file. The folder may hold the user's own files too."""
    with safe_open(path, "pt") as file:
        return {"json", "checksum"} <= set(file.keys()) and not path.is_symlink()
