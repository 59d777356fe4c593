"""Finding the files of a named corpus, such as `data=ud_ewt`, and downloading missing ones."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from padless.errors import DataError

SAMPLE = Path(__file__).parents[2] / "data" / "sample"  # the small corpus shipped with padless


def corpus_folder(name: str) -> Path:
    """Return a named corpus's folder, in $PADLESS_DATA or else in the user's cache folder."""
    if name == "sample":
        return SAMPLE
    return Path(os.environ.get("PADLESS_DATA") or user_cache_path("padless")).expanduser() / name


def fetch(corpus: Mapping[str, Any]) -> dict[str, Path]:
    """Return the path of each split of a corpus, given the `data.corpus` config.

    A missing file is downloaded and its SHA-256 hash is verified. An existing file isn't checked.
    """
    folder = corpus_folder(corpus["name"])
    paths = {split: folder / file["name"] for split, file in corpus["files"].items()}
    for split, path in paths.items():
        if path.exists():
            continue
        try:
            _download(corpus, corpus["files"][split])
        except (OSError, ValueError) as error:
            missing = [corpus["files"][s] for s, path in paths.items() if not path.exists()]
            urls = "".join(f"\n  {_url(corpus, file)}" for file in missing)
            raise DataError(
                folder,
                None,
                f"can't download {path.name}: {_reason(error)}.\nPut these files in that folder, "
                f"or set PADLESS_DATA to a folder that holds {corpus['name']}/:{urls}",
            ) from error
    return paths


def _url(corpus: Mapping[str, Any], file: Mapping[str, str]) -> str:
    return corpus.get("url", "") + file.get("folder", "") + file["name"]


def _download(corpus: Mapping[str, Any], file: Mapping[str, str]) -> None:
    import pooch  # Imported here because it is slow to import, and seldom needed.

    if "url" not in corpus:
        raise FileNotFoundError("the corpus has no url to download it from")
    pooch.get_logger().setLevel("WARNING")
    pooch.retrieve(
        _url(corpus, file),
        f"sha256:{file['sha256']}",
        file["name"],
        corpus_folder(corpus["name"]),
        progressbar=True,
    )


def _reason(error: Exception) -> str:
    """Return a short phrase that says why a download failed."""
    import requests

    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server can't be reached"
    return str(error).rstrip(".")
