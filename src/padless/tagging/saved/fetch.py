"""Turning a model's URL or zip file into a local path, through fsspec and a cache on disk."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from padless.errors import ModelError
from padless.system.notices import log
from padless.tagging.cache_folder import cache_folder
from padless.tagging.saved.folder import (
    MODEL_FILE,
    TRANSFORMER_FILE,
    TRANSFORMER_WEIGHTS_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    as_model_error,
)

SINGLE_FILE = "model-file"  # the name in the cache of a downloaded zip or checkpoint


@contextmanager
def local_model(location: str | Path) -> Iterator[Path]:
    """Yield the path of a local folder or checkpoint that holds the model at `location`.

    If that is a copy in the cache, a `ModelError` from the block gets to name `location` too.
    """
    original = Path(location).expanduser()
    path = _download(str(location)) if "://" in str(location) else original
    if path.is_file():
        if not zipfile.is_zipfile(path):
            kinds = "a padless checkpoint, nor a zip or a folder of a model"
            raise ModelError(f"{location} is damaged, or is not {kinds}")
        zip_errors = zipfile.BadZipFile, zlib.error, EOFError
        with as_model_error(location, *zip_errors), zipfile.ZipFile(path) as archive:
            # A checkpoint is a zip file too, in which PyTorch has put a data.pkl.
            if not any(name.endswith("/data.pkl") for name in archive.namelist()):
                path = _unpack(archive, path, str(location))
    try:
        yield path
    except ModelError as error:
        if path == original:
            raise
        raise ModelError(f"{location}: {error}") from error


def _download(url: str) -> Path:
    """Copy a model into the cache, unless the copy there is current, and return its path."""
    import fsspec

    try:
        filesystem, root = fsspec.core.url_to_fs(url)
        info = cache(partial(_file_info, filesystem))  # Each call may be a request to a server.
        sources = _remote_files(root, lambda path: bool(info(path)))
        # A file's `info` has its size, and its ETag or time. A redirect's URL may differ each time.
        version = [{**info(source), "url": None} for source in sources.values()]
        folder = _cached_copy(url, version, sources, filesystem.get_file)
    except ModelError:
        raise
    except Exception as error:  # Each of fsspec's file systems has its own errors.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        copies = sorted(_versions_folder(url).glob("[!.]*"), key=lambda copy: copy.stat().st_mtime)
        if not copies:
            raise ModelError(f"can't fetch {url}: {cause}") from error
        log.warning("can't fetch %s, so an earlier download is used: %s", url, cause)
        folder = copies[-1]
    return folder / SINGLE_FILE if (folder / SINGLE_FILE).exists() else folder


def _file_info(filesystem: Any, path: str) -> dict[str, Any]:
    """Return what the file system says about a file, or an empty dict if there is no such file."""
    try:
        info = filesystem.info(path)
    except FileNotFoundError:
        return {}
    return info if info["type"] == "file" else {}


def _remote_files(root: str, is_file: Callable[[str], bool]) -> dict[str, str]:
    """Return the path of each file to download, by its name in the cache."""
    if not root.partition("?")[0].lower().endswith((".zip", ".ckpt")):
        base = f"{root.rstrip('/')}/" if root else ""
        for prefix in (f"{base}model/", base):
            if is_file(prefix + MODEL_FILE):
                return _model_files(prefix, is_file)
    if not is_file(root):
        raise FileNotFoundError(
            f"it can't be reached, or is neither a file nor a folder with a {MODEL_FILE}"
        )
    return {SINGLE_FILE: root}


def _unpack(archive: zipfile.ZipFile, path: Path, location: str) -> Path:
    """Unpack the model in the zip file at `path` into the cache, and return its folder."""
    names = set(archive.namelist())
    found = sorted(name for name in names if PurePosixPath(name).name == MODEL_FILE)
    if len(found) != 1:
        contents = f"several models ({', '.join(found)})" if found else f"no {MODEL_FILE}"
        raise ModelError(f"{location} is a zip file with {contents}. Zip one model's folder")

    def extract(name: str, target: str) -> None:
        with archive.open(name) as member, Path(target).open("wb") as file:
            shutil.copyfileobj(member, file)

    sources = _model_files(found[0].removesuffix(MODEL_FILE), names.__contains__)
    version = [(name, archive.getinfo(source).CRC) for name, source in sources.items()]
    key = location if "://" in location else path.resolve()
    return _cached_copy(f"unpacked {key}", version, sources, extract)


def _model_files(prefix: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """Return the path of each file of the model whose paths start with `prefix`, by its name.

    The files are found by name, because a web server may not list a folder's contents.
    """
    names = [MODEL_FILE, VOCABULARY_FILE, WEIGHTS_FILE, TRANSFORMER_FILE, TRANSFORMER_WEIGHTS_FILE]
    for number in takewhile(lambda number: exists(f"{prefix}vectors-{number}.json"), count()):
        names += [f"vectors-{number}.json", f"vectors-{number}.safetensors"]
    return {name: prefix + name for name in names if exists(prefix + name)}


def _cached_copy(
    key: str, version: object, sources: Mapping[str, str], copy: Callable[[str, str], object]
) -> Path:
    """Return the cache's folder for this version of a model. If it is new, `copy` each file there.

    The folder appears only once it is complete, and then replaces the model's older versions.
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
    for older in set(folder.parent.glob("[!.]*")) - {folder}:
        shutil.rmtree(older, ignore_errors=True)
    return folder


def _versions_folder(key: str) -> Path:
    return cache_folder() / "models" / _hash(key)


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
