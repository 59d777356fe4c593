"""Named corpora: found in their folder, or fetched once and checked."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from padless.errors import DataError

SAMPLE = Path(__file__).parents[2] / "data" / "sample"


def corpus_folder(name: str) -> Path:
    if name == "sample":
        return SAMPLE
    return Path(os.environ.get("PADLESS_DATA") or user_cache_path("padless")).expanduser() / name


def fetch(corpus: Mapping[str, Any]) -> dict[str, Path]:
    """The path of each split. Files that are already there are used as they are."""
    folder = corpus_folder(corpus["name"])
    paths = {split: folder / file["name"] for split, file in corpus["files"].items()}
    for split, path in paths.items():
        if path.exists():
            continue
        try:
            _download(corpus, corpus["files"][split])
        except (OSError, ValueError) as error:
            missing = [corpus["files"][s] for s, path in paths.items() if not path.exists()]
            addresses = "".join(f"\n  {_address(corpus, file)}" for file in missing)
            raise DataError(
                folder,
                None,
                f"can't download {path.name}: {_reason(error)}.\nPut these files in that folder, "
                f"or set PADLESS_DATA to a folder that holds {corpus['name']}/:{addresses}",
            ) from error
    return paths


def _address(corpus: Mapping[str, Any], file: Mapping[str, str]) -> str:
    return corpus.get("url", "") + file.get("folder", "") + file["name"]


def _download(corpus: Mapping[str, Any], file: Mapping[str, str]) -> None:
    import pooch  # slow to import, and seldom needed

    if "url" not in corpus:
        raise FileNotFoundError("the corpus has no url")
    pooch.get_logger().setLevel("WARNING")
    pooch.retrieve(
        _address(corpus, file),
        f"sha256:{file['sha256']}",
        file["name"],
        corpus_folder(corpus["name"]),
        progressbar=True,
    )


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server can't be reached"
    return str(error).rstrip(".")
