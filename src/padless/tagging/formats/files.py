"""The files of one split, and what to say about them once they are read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from padless.errors import ConfigError, DataError
from padless.system.notices import log
from padless.tagging.formats.options import SPAN_FORMATS, SPLITTING, ReadOptions
from padless.tagging.formats.reader import Sentence
from padless.tagging.formats.source import FileSource
from padless.tagging.formats.spans.standoff import brat_files

Paths = str | PathLike | Iterable[str | PathLike]  # each a file, a folder or a pattern

REMARKS = {
    "unaccepted": "records have no accepted answer, and are left out",
    "rejected": "spans are rejected, and are left out",
    "annotated twice": "tasks have several annotations: the ground truth, or else the last, counts",
    "unannotated": "tokens have no annotation, and count as outside any entity",
    "utf-16": "texts have offsets that fit only as UTF-16 counts, and are read so",
    "empty": "spans hold only spaces or nothing, and are left out",
    "repeated": "spans are given twice, and count once",
    "discontinuous": "spans are discontinuous, so each piece is an entity",
    "overlapping": "spans overlap another or lie inside one, and are left out: the longest stays",
    "lost": (
        "entities have an edge inside a token, or a sentence end inside them. They can be trained "
        "on, but never found in raw text. If they are many, check the offsets, or try another "
        "tokenizer=, such as characters"
    ),
}


class InputFile(NamedTuple):
    path: Path
    tags: Path | None = None  # the file of its tags, if they are apart

    @property
    def parts(self) -> list[Path]:
        """Every file that its sentences depend on."""
        return [*(brat_files(self.path) or [self.path]), *filter(None, [self.tags])]


class ReadReport(NamedTuple):
    """What a `FileSource` had to say, for the cache to say again."""

    path: Path
    notices: list[str]
    counts: Counter[str]


def read(
    path: Paths, *, tagged: bool = True, tags_file: Paths | None = None, **options: Any
) -> Iterator[Sentence]:
    """The sentences of a file in any known form, one at a time. `-` is standard input.

    `path` may also be a folder, a pattern or a list. With `tagged=False` the file needs no tags,
    and `tags` is None. `options` are those of `ReadOptions`. A file that is broken or ambiguous
    raises `DataError`.
    """
    if tags_file is not None and not tagged:
        raise ConfigError("tags_file has no effect with tagged=False")
    settings = ReadOptions.named(options)
    sources = [FileSource(f.path, settings, tagged, f.tags) for f in files_of(path, tags_file)]
    refuse_unused_span_options(settings, [source.format for source in sources])
    given = [option for option, value in options.items() if value is not None]
    refuse_unused_splitting_options(given, any(source.has_documents for source in sources))
    log_notices(notices(sources))

    def sentences() -> Iterator[Sentence]:
        for source in sources:
            yield from source.sentences()
        log_notices(count_notices(sources))

    return sentences()


def files_of(paths: Paths, tags: Paths | None = None) -> list[InputFile]:
    found = _expanded(paths)
    if tags is None:
        return list(map(InputFile, found))
    if len(tag_files := _expanded(tags)) != len(found):
        raise ConfigError(f"there are {len(found)} files of words, but {len(tag_files)} of tags")
    return list(map(InputFile, found, tag_files))


def name_of(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1} more" if paths[1:] else "")


def notices(sources: Sequence[FileSource | ReadReport]) -> list[str]:
    """What was guessed, once for all the files that share it."""
    sharing: dict[str, list[Path]] = {}
    for source in sources:
        for notice in source.notices:
            sharing.setdefault(notice, []).append(source.path)
    return [f"{name_of(paths)}: {notice}" for notice, paths in sharing.items()]


def count_notices(sources: Sequence[FileSource | ReadReport]) -> list[str]:
    """What was counted while they were read."""
    counts = sum((source.counts for source in sources), Counter[str]())
    name = name_of([source.path for source in sources])
    return [f"{name}: {counts[key]:,} {remark}" for key, remark in REMARKS.items() if counts[key]]


def log_notices(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", line)


def refuse_unused_span_options(options: ReadOptions, formats: Iterable[str | None]) -> None:
    if options.offset_unit and not {*formats} & {*SPAN_FORMATS}:
        raise ConfigError("offset_unit is for text with spans, and there is none here")


def refuse_unused_splitting_options(given: Iterable[str], is_split: bool) -> None:
    if (idle := [option for option in given if option in SPLITTING]) and not is_split:
        raise ConfigError(f"{idle[0]} says how raw text is split, and this input has its tokens")


def _expanded(paths: Paths) -> list[Path]:
    given = [paths] if isinstance(paths, str | PathLike) else list(paths)
    if not given:
        raise ConfigError("the list of files is empty")
    found = [file for path in given for file in _matching(Path(path).expanduser())]
    marks = {path for path in found if path.suffix == ".ann"}  # each stands for its text too
    return [p for p in found if not (p.suffix == ".txt" and p.with_suffix(".ann") in marks)]


def _matching(path: Path) -> list[Path]:
    """A folder gives all its files, at any depth, in the order of their names."""
    try:
        root = next(place for place in [path, *path.parents] if place.exists())
        pattern = str(path.relative_to(root))
        if root == path and path.is_dir():
            pattern = "**/*"
        elif not re.search(r"[*?[]", pattern):
            return [path]
        found = [file for file in sorted(root.glob(pattern)) if file.is_file()]
    except (OSError, ValueError, StopIteration):
        return [path]  # its reader says what is wrong
    # Neither hidden files nor brat's settings are data.
    found = [f for f in found if not any(part[0] == "." for part in f.relative_to(root).parts)]
    if any(file.suffix == ".ann" for file in found):
        found = [file for file in found if file.suffix != ".conf"]
    if not found:
        cause = "this folder has no files" if root == path else "there is no such file"
        raise DataError(path, None, cause)
    return found
