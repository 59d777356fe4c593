"""Opening a file the way that another was opened, such as a model's training file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from padless.errors import ConfigError, DataError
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

    def fitting(options: Options) -> Source | None:
        with suppress(DataError, ConfigError):  # such as a feature where the tags used to be
            source = opened({**always, **columns, **options})
            return None if by_number and source.format != like.get("input_format") else source
        return None

    if source := fitting({}):
        return source
    is_asked, wanted = tagged and "tag_column" not in given, ",".join(map(str, targets))
    if is_asked and targets[1:]:  # `predict` writes a column that CoNLL-U lacks as a key of MISC
        names = ([name, f"misc.{name}"] for name in targets)
        firsts = (next((n for n in both if fitting({"tag_column": n})), None) for both in names)
        there = [name for name in firsts if name is not None]
        numbers = {} if targets[0] in there else {"tag_names": None}  # they are the first column's
        source = fitting({"tag_column": there, **numbers}) if there else None
    source = source or opened(always)
    should_fit = source.format == like.get("input_format") or len(targets) > 1
    if is_asked and should_fit and wanted and (found := source.describe().get("tag column")):
        notice = f"tag_column={wanted} doesn't fit it, so tags are taken from column {found}"
        source.notices.append(notice)
    return source
