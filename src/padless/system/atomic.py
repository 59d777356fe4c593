"""Files that are whole or absent, whenever the process is killed or the disk fills up."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from padless.errors import PadlessError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished."""
    # A sibling, because a rename is atomic only within one file system.
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise PadlessError(f"can't write {path}: {error.strerror or error}") from error


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_leftovers(*folders: Path) -> None:
    """Delete the scratch files that a killed process left. Nobody may be writing there now."""
    for folder in folders:
        for scratch in folder.glob(".*.????????.partial"):
            scratch.unlink()
