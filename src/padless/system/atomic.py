"""Files that are whole or absent, whenever the process is killed or the disk fills up."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from padless.errors import PadlessError

SCRATCH = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")  # the group is the name of its target


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished.

    As with `open`, a symbolic link is followed, and a file keeps its mode and its owner.
    """
    target = Path(os.path.realpath(path))
    # A sibling, because a rename is atomic only within one file system.
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if existed := os.path.lexists(target):
                scratch.touch(0o600)  # what will be private is so from the start
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            if existed:
                _copy_access(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise PadlessError(f"can't write {path}: {error.strerror or error}") from error


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    with suppress(OSError):  # only root may give a file away, and some disks know no modes
        shutil.copymode(old, new)
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_leftovers(*folders: Path) -> None:
    """Delete the scratch files that a killed process left. Nobody may be writing there now."""
    for folder in folders:
        for path in folder.glob(".*.partial"):
            if SCRATCH.fullmatch(path.name):
                path.unlink()
