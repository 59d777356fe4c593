"""The folder in which parsed corpora and downloaded models are cached."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    folder = os.environ.get("PADLESS_CACHE") or user_cache_path("padless") / "encoded"
    return Path(folder).expanduser()
