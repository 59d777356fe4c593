"""Opening a model, and an input file the way that model's training file was opened."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from padless.allocator import import_for_good, keep_freed_memory
from padless.commands.arguments import Arguments
from padless.cores import threads_per_rank
from padless.data.readers import ReadOptions, Source
from padless.data.readers.text import Text
from padless.errors import DataError
from padless.notices import log

if TYPE_CHECKING:
    from padless.tagger import Tagger


def open_tagger(arguments: Arguments) -> "Tagger":
    path, trust_code = arguments.path("model"), arguments.flag("trust_code")
    import_for_good("torch")  # only now, so that help and mistakes are answered at once
    import torch

    from padless.tagger import load

    torch.set_num_threads(threads_per_rank())
    keep_freed_memory()
    return load(path, device=arguments.get("device", "cpu"), trust_code=trust_code)


def open_source(
    path: Path, given: Mapping[str, Any], like: Mapping[str, Any] | None = None, tagged: bool = True
) -> Source:
    """Open a file with the `given` options, and with those of a file `like` it where they fit.

    So a model that was trained on `tag_column=xpos` is scored on that column too.
    """
    like = like or {}
    limits = {key: value for key, value in like.items() if key.startswith("max_")}
    columns = {key: value for key, value in like.items() if key.endswith(("_column", "_names"))}
    by_number = any(str(value).lstrip("-").isdigit() for value in columns.values())
    text = Text(path, ReadOptions(**given).encoding)  # once, since it may be a pipe
    source = None
    with suppress(DataError):
        source = Source(text, ReadOptions(**{**limits, **columns, **given}), tagged)
    if source is None or (by_number and source.format != like.get("input_format")):
        source = Source(text, ReadOptions(**{**limits, **given}), tagged)
    for notice in source.notices:
        log.warning("%s: %s", path, notice)
    return source
