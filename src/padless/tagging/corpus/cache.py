"""Work that is done once, then memory-mapped by every rank, loader worker and sweep job."""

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
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from padless.errors import DataError, PadlessError
from padless.nn.checksum import checksum
from padless.system import atomic
from padless.system.notices import log

Entry = dict[str, Any]  # tensors, and whatever JSON can hold
NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
UNUSED_DAYS = 30  # then an entry is deleted
PATIENCE = 300  # seconds to wait for another job that is building the same entry
READING = ("tagging/corpus/*.py", "tagging/formats/**/*.py", "tagging/pretrained/*.py")


def cache_folder() -> Path:
    folder = os.environ.get("PADLESS_CACHE") or user_cache_path("padless") / "encoded"
    return Path(folder).expanduser()


def cached(key: Any, build: Callable[[], Entry]) -> Entry:
    """Return `build()`, from the cache if `key` (which JSON can hold) was built before."""
    return cached_at(entry_path(key), build)


def entry_path(key: Any, code: tuple[str, ...] = READING) -> Path:
    """`code` has patterns for the files of this package on which the entry depends."""
    name = hashlib.sha256(json.dumps([key, _code_digest(code)]).encode()).hexdigest()[:32]
    return cache_folder() / f"{name}.safetensors"


def cached_at(path: Path, build: Callable[[], Entry], wait: bool = True) -> Entry:
    """Without `wait`, the entry is empty if another process is building it."""
    if entry := _open(path):
        return entry
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock")).acquire(timeout=PATIENCE if wait else 0)
    except OSError as error:
        if not wait and isinstance(error, TimeoutError):
            return {}
        log.warning("working without a cache, since %s (set PADLESS_CACHE)", error)
        return build()
    with lock:
        if entry := _open(path):
            return entry
        if path.exists():
            log.warning("rebuilding the damaged cache file %s", path)
        entry = build()
        _write(path, entry)
    return _open(path) or entry


def cached_file(path: Path, options: Any, read: Callable[[], Entry]) -> Entry:
    """Return `read()`, or what was made of the same bytes and options before."""
    # A pipe can be read only once, so it can't be hashed first.
    return cached([file_digest(path), options], read) if path.is_file() else read()


def file_digest(path: Path) -> str:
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
    """Part of every key, so that a fork's edit to a reader or a feature takes effect."""
    package = Path(__file__).parents[2]
    files = [path for pattern in patterns for path in package.glob(pattern)]
    return [file_digest(path) for path in sorted(files)]


def _open(path: Path) -> Entry | None:
    try:
        tensors = load_file(path)
        if tensors.pop("checksum").item() != checksum(tensors):
            return None
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError):
        return None
    with suppress(OSError):
        os.utime(path)
    return {**json.loads(tensors.pop("json").numpy().tobytes()), **tensors}


def _write(path: Path, entry: Entry) -> None:
    tensors = {name: value for name, value in entry.items() if isinstance(value, Tensor)}
    text = json.dumps({name: value for name, value in entry.items() if name not in tensors})
    tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    try:
        atomic.write_bytes(path, save({**tensors, "checksum": torch.tensor(checksum(tensors))}))
    except PadlessError as error:
        log.warning("working without a cache: %s", error)
    _remove_unused(path.parent)


def _remove_unused(folder: Path) -> None:
    """The folder may hold the user's files too, so a name alone proves nothing."""
    for path in folder.glob("*.safetensors*"):
        with suppress(OSError, SafetensorError):
            if path.lstat().st_mtime > time.time() - UNUSED_DAYS * 86400:
                continue
            if (scratch := atomic.SCRATCH.fullmatch(path.name)) and NAME.fullmatch(scratch[1]):
                path.unlink()
            elif NAME.fullmatch(path.name) and _is_entry(path):
                path.unlink()
                path.with_suffix(".lock").unlink()


def _is_entry(path: Path) -> bool:
    with safe_open(path, "pt") as file:
        return {"json", "checksum"} <= set(file.keys()) and not path.is_symlink()
