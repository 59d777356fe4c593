"""Opening a file the way that another was opened, such as a model's training file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from padless.errors import ConfigError, DataError
from padless.tagging.formats.column_names import is_number, output_name
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.files import (
    InputFile,
    log_notices,
    notices,
    refuse_unused_span_options,
)
from padless.tagging.formats.options import SPLITTING, Column, ReadOptions
from padless.tagging.formats.source import FileSource

Options = Mapping[str, Any]


def open_sources(
    files: Sequence[InputFile], given: Options, like: Options | None = None, tagged: bool = True
) -> list[FileSource]:
    """Like `open_with_saved_options`, and it tells the user what was guessed."""
    sources = [open_with_saved_options(file, given, like, tagged) for file in files]
    refuse_unused_span_options(
        ReadOptions(**given), [source.format for source in sources if source.tagged]
    )
    log_notices(notices(sources))
    return sources


def open_with_saved_options(
    file: InputFile | TextFile, given: Options, like: Options | None = None, tagged: bool = True
) -> FileSource:
    """Open a file with the `given` options, and with those of a file `like` it where they fit.

    So a model that was trained on `tag_column=xpos` is scored on that column too. A file that needs
    no tags is about to be tagged, so it may hold documents.
    """
    like = like or {}
    kept = ("max_", "feature_columns", *SPLITTING)
    always = {key: value for key, value in like.items() if key.startswith(kept)}
    columns = {key: value for key, value in like.items() if key.endswith(("_column", "_names"))}
    targets = ReadOptions(tag_column=like.get("tag_column")).tag_columns
    encoding, tags = ReadOptions.named(given).encoding, getattr(file, "tags", None)
    text = (
        file if isinstance(file, TextFile) else TextFile(file.path, encoding)
    )  # once: it may be a pipe

    def opened(options: Options) -> FileSource:
        return FileSource(text, ReadOptions(**{**options, **given}), tagged, tags, texts=not tagged)

    def fitting(options: Options) -> FileSource | None:
        options = {**always, **columns, **options}
        places = [options[key] for key in columns if key != "tag_column"]
        places += ReadOptions(tag_column=options.get("tag_column")).tag_columns
        with suppress(DataError, ConfigError):  # such as a feature where the tags used to be
            source = opened(options)
            is_alike = source.format == like.get("input_format")
            return source if is_alike or not any(map(is_number, places)) else None
        return None

    def place_of(column: Column) -> Column | None:
        """Where `predict` has written it, or else where it was."""
        names = dict.fromkeys([output_name(column), f"misc.{output_name(column)}", column])
        return next((name for name in names if fitting({"tag_column": name})), None)

    wanted = ",".join(map(str, targets))
    is_asked = bool(wanted) and tagged and "tag_column" not in given
    may_have_moved = is_asked and any(map(is_number, targets))  # a number fits almost any file
    if source := None if may_have_moved else fitting({}):
        return source
    if is_asked:
        places = list(map(place_of, targets))
        there = [place for place in places if place is not None]
        numbers = {} if places[0] else {"tag_names": None}  # they are the first column's
        source = fitting({"tag_column": there, **numbers}) if there else None
        if source and there == places:
            return source
    source = source or opened(always)
    should_fit = source.format == like.get("input_format") or len(targets) > 1
    if is_asked and should_fit and (found := source.describe().get("tag column")):
        notice = f"tag_column={wanted} doesn't fit it, so tags are taken from column {found}"
        source.notices.append(notice)
    return source
