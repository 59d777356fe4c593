"""Opening a file the way that another was opened, such as a model's training file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from padless.errors import DataError
from padless.formats.decoding import Text
from padless.formats.files import File, announce, notices, refuse_idle_for_spans
from padless.formats.options import SPLITTING, ReadOptions
from padless.formats.source import Source

Options = Mapping[str, Any]


def open_sources(
    files: Sequence[File], given: Options, like: Options | None = None, tagged: bool = True
) -> list[Source]:
    """Like `source_like`, and it tells the user what was guessed."""
    sources = [source_like(file, given, like, tagged) for file in files]
    refuse_idle_for_spans(
        ReadOptions(**given), [source.format for source in sources if source.tagged]
    )
    announce(notices(sources))
    return sources


def source_like(
    file: File | Text, given: Options, like: Options | None = None, tagged: bool = True
) -> Source:
    """Open a file with the `given` options, and with those of a file `like` it where they fit.

    So a model that was trained on `tag_column=xpos` is scored on that column too. A file that needs
    no tags is about to be tagged, so it may hold documents.
    """
    like = like or {}
    kept = ("max_", "feature_columns", *SPLITTING)
    always = {key: value for key, value in like.items() if key.startswith(kept)}
    columns = {key: value for key, value in like.items() if key.endswith(("_column", "_names"))}
    targets = ReadOptions(tag_column=like.get("tag_column")).tag_columns
    by_number = any(str(value).lstrip("-").isdigit() for value in [*columns.values(), *targets])
    encoding, tags = ReadOptions.named(given).encoding, getattr(file, "tags", None)
    text = file if isinstance(file, Text) else Text(file.path, encoding)  # once: it may be a pipe

    def opened(options: Options) -> Source:
        return Source(text, ReadOptions(**{**options, **given}), tagged, tags, texts=not tagged)

    source = None
    with suppress(DataError):
        source = opened(always | columns)
    if source is None or (by_number and source.format != like.get("input_format")):
        source = opened(always)
        should_fit = source.format == like.get("input_format") or len(targets) > 1
        if tagged and should_fit and "tag_column" not in given:
            wanted, found = ",".join(map(str, targets)), source.describe().get("tag column")
            if wanted and found:
                notice = (
                    f"tag_column={wanted} doesn't fit it, so tags are taken from column {found}"
                )
                source.notices.append(notice)
    return source
