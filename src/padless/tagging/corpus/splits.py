"""The training, validation and test corpora, from files or from sentences in memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from padless.errors import ConfigError, DataError
from padless.tagging.corpus.cache import Entry, cached, file_digest
from padless.tagging.corpus.corpus import Column, Corpus, are_characters
from padless.tagging.corpus.parallel import read_all
from padless.tagging.formats import FileSource, ReadOptions
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.files import (
    InputFile,
    Paths,
    ReadReport,
    count_notices,
    files_of,
    log_notices,
    notices,
)
from padless.tagging.formats.in_memory import KEPT, InMemorySource
from padless.tagging.formats.options import SPLITTING
from padless.tagging.formats.reader import MisalignedSpan, RawTokenization

Split = str | PathLike | Iterable[Any]  # a path, or paths, or `Sentence`s, or (tokens, tags) pairs
Origin = list[InputFile] | Corpus  # files that are yet to be read, or the sentences themselves

SPLITS = ("train", "val", "test")
ARRAYS = ("tokens", "tags", "offsets")
LIMITS = ("max_token_length", "max_sentence_length")
NOT_ONLY_FOR_FILES = ("tag_names", "feature_columns", *LIMITS, *SPLITTING)


def split_source(
    name: str, split: Split, options: ReadOptions, tags: Paths | None = None
) -> Origin:
    if isinstance(split, Mapping) or not isinstance(split, PathLike | Iterable):
        wanted = "a path, a list of paths, or a list of (tokens, tags) pairs"
        raise ConfigError(f"{name} must be {wanted}, not a {type(split).__name__}")
    items = [split] if isinstance(split, str | PathLike) else list(split)
    if not items:
        raise DataError(name, None, "there are no sentences")
    if not all(isinstance(item, str | PathLike) for item in items):
        if tags is not None:
            raise ConfigError(
                f"the sentences of {name} are in memory, so they take no file of tags"
            )
        return Corpus.from_sentences(InMemorySource(name, options).sentences(items))
    paths = [Path(item).expanduser() for item in items]
    if len(paths) == 1 and paths[0].name.endswith(KEPT):
        as_written = replace(options, tag_names=None)  # its tags have their names already
        text = "".join(TextFile(paths[0], "utf-8").lines())
        return Corpus.from_sentences(InMemorySource(str(paths[0]), as_written).parse(text))
    return files_of(paths, tags)


def refuse_unused_options(origins: Collection[Origin], options: Mapping[str, Any]) -> None:
    corpora = [origin for origin in origins if isinstance(origin, Corpus)]
    idle = [option for option in options if option not in NOT_ONLY_FOR_FILES]
    named = ReadOptions(tag_column=options.get("tag_column")).tag_columns
    if named and all(str(named[0]) in corpus.columns for corpus in corpora):
        idle.remove("tag_column")
    if idle and len(corpora) == len(origins):
        raise ConfigError(f"{idle[0]} says how to read a file, and these sentences are in memory")


def load_split(origin: Origin, options: ReadOptions) -> Corpus:
    corpus, to_say = _load_quietly(origin, options)
    log_notices(to_say)
    return corpus


def _load_quietly(origin: Origin, options: ReadOptions) -> tuple[Corpus, list[str]]:
    """The corpus, and what to tell the user about it."""
    if isinstance(origin, Corpus):
        return origin, []
    entry = read_cached(origin, options)
    said = zip(origin, entry["findings"], strict=True)
    findings = [ReadReport(file.path, told, Counter(counts)) for file, (told, counts) in said]
    unaided = {
        int(number): RawTokenization(
            tokens, tags, bounds, [MisalignedSpan(*entity) for entity in lost]
        )
        for number, (tokens, tags, bounds, lost) in entry["unaided"].items()
    }
    tokens, tags, offsets = (entry[name].numpy() for name in ARRAYS)
    words, tag_names = entry["words"], entry["tag_names"]
    corpus = Corpus(words, tag_names, tokens, tags, offsets, entry["input_format"], unaided)
    for name, names in entry["columns"].items():
        corpus.columns[name] = Column(names, entry[f"column {name}"].numpy())
    corpus.documents = {int(number): name for number, name in entry["documents"].items()}
    corpus.file_starts = entry["file_starts"]
    return corpus, notices(findings) + count_notices(findings)


def load_training(origin: Origin, options: ReadOptions) -> tuple[Corpus, ReadOptions]:
    """The corpus, and the options for all raw text: if its tokens are characters, so are those."""
    corpus, to_say = _load_quietly(origin, options)
    if not options.tokenizer and are_characters(corpus.words, corpus.word_counts()):
        options = replace(options, tokenizer="characters")
        if corpus.has_spans and isinstance(origin, list) and can_be_cached(origin, options):
            corpus, to_say = _load_quietly(origin, options)  # part of it may be held out
    log_notices(to_say)
    return corpus, options


def read_cached(files: Sequence[InputFile], options: ReadOptions) -> Entry:
    """Read tagged files, or open what was made of the same bytes and options before."""

    def build() -> Entry:
        sources = [FileSource(file.path, options, tags_file=file.tags) for file in files]
        corpus = read_all(sources)
        arrays = {name: torch.from_numpy(getattr(corpus, name)) for name in ARRAYS}
        arrays |= {f"column {n}": torch.from_numpy(c.values) for n, c in corpus.columns.items()}
        columns = {name: column.names for name, column in corpus.columns.items()}
        findings = [(source.notices, source.counts) for source in sources]
        return {**vars(corpus), **arrays, "columns": columns, "findings": findings}

    if not can_be_cached(files, options):
        return build()
    contents = [list(map(file_digest, file.parts)) for file in files]
    return cached([contents, vars(options)], build)


def can_be_cached(files: Sequence[InputFile], options: ReadOptions) -> bool:
    """A pipe can be read only once, so it can't be hashed first. Nor can a function."""
    are_plain = all(part.is_file() for file in files for part in file.parts)
    return are_plain and not callable(options.tokenizer)
