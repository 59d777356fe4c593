"""Finding a model's files at a URL, and downloading them into the cache, through fsspec."""

import re
import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from padless.errors import ModelError
from padless.system.notices import log
from padless.tagging.saved import model_cache
from padless.tagging.saved.folder import MODEL_FILE, model_files

SINGLE_FILE = "model-file"  # the name in the cache of a downloaded zip or checkpoint
WEB_TIMEOUT = 20  # how many seconds a web server may stay silent
# The keys of a file's `info` that may stay the same when it changes, unlike an ETag or a time.
KEYS_WITHOUT_VERSION = {"name", "size", "type", "url", "mimetype", "partial"}

Info = dict[str, Any]  # what a file system says about a file; empty if there is no such file


def download(url: str) -> Path:
    """Return the cache's folder with the model at `url`. Download it unless that copy is current.

    A zip or a checkpoint is in that folder as `SINGLE_FILE`.
    """
    try:
        filesystem, root = _open_filesystem(url)
        info = cache(partial(_file_info, filesystem))  # Each call may be a request to a server.
        sources = _remote_files(root, info)
        version = [_version_of(info(source)) for source in sources.values()]
        return model_cache.cached_copy(url, version, sources, filesystem.get_file)
    except ModelError:
        raise
    except Exception as error:  # Each of fsspec's file systems has its own errors.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        earlier_copy = model_cache.newest_copy(url)
        if earlier_copy is None:
            raise ModelError(without_secrets(f"can't fetch {url}: {cause}")) from error
        log.warning(without_secrets(f"can't fetch {url}, so an earlier download is used: {cause}"))
        return earlier_copy


def without_secrets(text: object) -> str:
    """Return the text without the passwords and queries, such as `?token=...`, of its URLs."""
    without_passwords = re.sub(r"://[^/@\s]*:[^/@\s]*@", "://", str(text))
    return re.sub(r"(://[^?\s]*\?)\S*[^\s:,']", r"\1...", without_passwords)


def _is_on_the_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _open_filesystem(url: str) -> tuple[Any, str]:
    """Return the file system of a URL, and the URL's path in it."""
    import fsspec

    options = {}
    if _is_on_the_web(url):
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=WEB_TIMEOUT, sock_read=WEB_TIMEOUT)
        options["client_kwargs"] = {"timeout": timeout}
    filesystem, root = fsspec.core.url_to_fs(url, **options)
    # fsspec reuses its file system objects, whose remembered listings would hide a newer model.
    filesystem.invalidate_cache()
    return filesystem, root


def _file_info(filesystem: Any, path: str) -> Info:
    try:
        info = filesystem.info(path)
    except FileNotFoundError as error:
        # fsspec calls every failure of a web server "not found". Some servers do say 403 for that.
        cause = error.__cause__
        if _is_on_the_web(path) and cause and getattr(cause, "status", None) not in (403, 404):
            raise cause from None
        return {}
    return info if info["type"] == "file" else {}


def _remote_files(root: str, info: Callable[[str], Info]) -> dict[str, str]:
    """Return the path of each file to download, by its name in the cache."""
    has_query = _is_on_the_web(root) and "?" in root  # No file name can be appended to a query.
    if not (has_query or root.lower().endswith((".zip", ".ckpt"))):
        base = f"{root.rstrip('/')}/" if root else ""
        for prefix in (f"{base}model/", base):
            if info(prefix + MODEL_FILE):
                return model_files(prefix, lambda path: bool(info(path)))
    if not info(root) or info(root).get("mimetype") == "text/html":  # such as a folder's listing
        raise FileNotFoundError(
            f"found no zip, checkpoint or folder with a {MODEL_FILE} there, or access is forbidden"
        )
    return {SINGLE_FILE: root}


def _version_of(info: Info) -> object:
    """Return what changes when the file does. If nothing would show that, return a new value."""
    if info.keys() <= KEYS_WITHOUT_VERSION:
        return uuid.uuid4()
    return {**info, "url": None}  # The URL that a request was redirected to may differ each time.
