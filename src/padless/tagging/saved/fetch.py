"""Turning a model's URL or zip file into a local path."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from padless.errors import ModelError
from padless.tagging.saved import model_cache
from padless.tagging.saved.downloads import SINGLE_FILE, download, without_secrets
from padless.tagging.saved.folder import MODEL_FILE, as_model_error, model_files
from padless.tagging.saved.needs_pytorch import NeedsPyTorchError


@contextmanager
def local_model(location: str | Path) -> Iterator[Path]:
    """Yield the path of a local folder or checkpoint that holds the model at `location`.

    A copy in the cache replaces the model's earlier copies only if the block can read it. If the
    block raises a `ModelError`, the copy is removed, and the error gets to name `location`.
    """
    is_url, name = "://" in str(location), without_secrets(location)
    copies = [download(str(location))] if is_url else []  # the cache's folders that are in use
    path = copies[0] if is_url else Path(location).expanduser()
    if is_url and (path / SINGLE_FILE).exists():
        path /= SINGLE_FILE
    try:
        if path.is_file():
            key = str(location) if is_url else str(path.resolve())
            if unpacked := _unpack(path, name, key):
                path = unpacked
                copies.append(unpacked)
        yield path
    except ModelError as error:
        if not isinstance(error, NeedsPyTorchError):
            for copy in copies:
                shutil.rmtree(copy, ignore_errors=True)
        if not copies or str(error).startswith(name):
            raise
        raise ModelError(str(error).replace(str(path), name)) from error
    for copy in copies:
        model_cache.remove_other_versions(copy)


def _unpack(path: Path, name: str, key: str) -> Path | None:
    """Unpack a model's zip into the cache, and return its folder. Return None for a checkpoint.

    `name` is the file's name in messages, and `key` identifies it in the cache.
    """
    if not zipfile.is_zipfile(path):
        raise ModelError(
            f"{name} is damaged, or is not a padless checkpoint or a zip. For a model's folder, "
            "name the folder itself"
        )
    zip_errors = zipfile.BadZipFile, zlib.error, EOFError
    with as_model_error(name, *zip_errors), zipfile.ZipFile(path) as archive:
        members = set(archive.namelist())
        if any(member.endswith("/data.pkl") for member in members):  # as `torch.save` writes
            return None
        found = sorted(member for member in members if PurePosixPath(member).name == MODEL_FILE)
        if len(found) != 1:
            contents = f"several models ({', '.join(found)})" if found else f"no {MODEL_FILE}"
            raise ModelError(f"{name} is a zip file with {contents}. Zip one model's folder")

        def extract(member: str, target: str) -> None:
            with archive.open(member) as source, Path(target).open("wb") as file:
                shutil.copyfileobj(source, file)

        sources = model_files(found[0].removesuffix(MODEL_FILE), members.__contains__)
        version = [(file, archive.getinfo(member).CRC) for file, member in sources.items()]
        return model_cache.cached_copy(f"unpacked {key}", version, sources, extract)
