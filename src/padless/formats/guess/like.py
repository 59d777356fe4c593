"""Opening a file the way that another was opened, such as a model's training file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from padless.errors import DataError
from padless.formats.decoding import Text
from padless.formats.options import ReadOptions
from padless.formats.source import Source
from padless.system.notices import log


def open_source(
    path: Path, given: Mapping[str, Any], like: Mapping[str, Any] | None = None, tagged: bool = True
) -> Source:
    """Like `source_like`, and it tells the user what was guessed."""
    source = source_like(path, given, like, tagged)
    for notice in source.notices:
        log.warning("%s: %s", path, notice)
    return source


def source_like(
    path: Path, given: Mapping[str, Any], like: Mapping[str, Any] | None = None, tagged: bool = True
) -> Source:
    """Open a file with the `given` options, and with those of a file `like` it where they fit.

    So a model that was trained on `tag_column=xpos` is scored on that column too.
    """
    like = like or {}
    limits = {key: value for key, value in like.items() if key.startswith("max_")}
    columns = {key: value for key, value in like.items() if key.endswith(("_column", "_names"))}
    by_number = any(str(value).lstrip("-").isdigit() for value in columns.values())
    text = Text(path, ReadOptions.named(given).encoding)  # once, since it may be a pipe
    source = None
    with suppress(DataError):
        source = Source(text, ReadOptions(**{**limits, **columns, **given}), tagged)
    if source is None or (by_number and source.format != like.get("input_format")):
        source = Source(text, ReadOptions(**{**limits, **given}), tagged)
    return source
