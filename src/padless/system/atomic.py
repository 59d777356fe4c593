"""Atomic file writes: a killed process or a full disk never leaves a half-written file."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from padless.errors import PadlessError

# The name of a temporary file, such as `.run.json.1a2b3c4d.partial`. Group 1 is the final name.
SCRATCH = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds.

    As with `open`, a symbolic link is followed, and an existing file keeps its mode and owner.
    """
    target = Path(os.path.realpath(path))
    # Write in the same folder, because a rename is atomic only within one file system.
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            existed = os.path.lexists(target)
            if existed:
                scratch.touch(0o600)  # The old file may be private, so start as owner-only.
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            if existed:
                _copy_mode_and_owner(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise PadlessError(f"can't write {path}: {error.strerror or error}") from error


def _copy_mode_and_owner(old: Path, new: Path) -> None:
    status = old.stat()
    # Only root may change a file's owner, and some file systems have no permissions.
    with suppress(OSError):
        shutil.copymode(old, new)
        if hasattr(os, "chown"):  # Windows lacks it.
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write the file atomically, and create its folder if needed."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write the file atomically as UTF-8, and create its folder if needed."""
    write_bytes(path, text.encode())


def remove_leftovers(*folders: Path) -> None:
    """Delete the temporary files that a killed process has left in these folders.

    The caller must make sure that no other process is writing to the folders.
    """
    for folder in folders:
        for path in folder.glob(".*.partial"):
            if SCRATCH.fullmatch(path.name):
                path.unlink()
