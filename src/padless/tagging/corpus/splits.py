"""Loading a train, val or test split as a `Corpus`, from files or from sentences in memory."""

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
from padless.tagging.formats.in_memory import SAVED_SENTENCES_SUFFIX, InMemorySource
from padless.tagging.formats.options import SPLITTING_OPTIONS
from padless.tagging.formats.reader import MisalignedSpan, RawTokenization
from padless.tagging.formats.unannotated import note_unannotated_texts

Split = str | PathLike | Iterable[Any]  # a path, or paths, or `Sentence`s, or (tokens, tags) pairs
FilesOrCorpus = list[InputFile] | Corpus  # files that are yet to be read, or sentences in memory

SPLITS = ("train", "val", "test")
ARRAY_FIELDS = ("tokens", "tags", "offsets")  # the fields of `Corpus` that are cached as tensors
LENGTH_LIMITS = ("max_token_length", "max_sentence_length")
# The read options that are accepted even if no split comes from a file.
IN_MEMORY_OPTIONS = ("tag_names", "feature_columns", *LENGTH_LIMITS, *SPLITTING_OPTIONS)


def split_source(
    name: str, split: Split, options: ReadOptions, tag_files: Paths | None = None
) -> FilesOrCorpus:
    """Turn what the user passed for the split `name` into a list of unread files, or a corpus."""
    if isinstance(split, Mapping) or not isinstance(split, PathLike | Iterable):
        expected = "a path, a list of paths, or a list of (tokens, tags) pairs"
        raise ConfigError(f"{name} must be {expected}, not a {type(split).__name__}")
    items = [split] if isinstance(split, str | PathLike) else list(split)
    if not items:
        raise DataError(name, None, "there are no sentences")
    if not all(isinstance(item, str | PathLike) for item in items):
        if tag_files is not None:
            raise ConfigError(
                f"the sentences of {name} are in memory, so they take no file of tags. "
                "Pass (tokens, tags) pairs instead"
            )
        return Corpus.from_sentences(InMemorySource(name, options).sentences(items))
    paths = [Path(item).expanduser() for item in items]
    if len(paths) == 1 and paths[0].name.endswith(SAVED_SENTENCES_SUFFIX):
        # This file is a run's saved copy of sentences that were passed in memory. `tag_names`
        # was applied before they were saved, so it must not be applied again.
        options = replace(options, tag_names=None)
        text = "".join(TextFile(paths[0], "utf-8").lines())
        return Corpus.from_sentences(InMemorySource(str(paths[0]), options).parse(text))
    return files_of(paths, tag_files)


def refuse_unused_options(sources: Collection[FilesOrCorpus], options: Mapping[str, Any]) -> None:
    """Raise `ConfigError` if an option applies only to files, and every split is in memory."""
    corpora = [source for source in sources if isinstance(source, Corpus)]
    file_options = [option for option in options if option not in IN_MEMORY_OPTIONS]
    tag_columns = ReadOptions(tag_column=options.get("tag_column")).tag_columns
    if tag_columns and all(str(tag_columns[0]) in corpus.columns for corpus in corpora):
        file_options.remove("tag_column")  # It selects one of the `columns` of each `Sentence`.
    if file_options and len(corpora) == len(sources):
        raise ConfigError(
            f"{file_options[0]} says how to read a file, and these sentences are in memory, so "
            "leave that option out"
        )


def load_split(source: FilesOrCorpus, options: ReadOptions) -> Corpus:
    """Load a split, and log the notices from reading it."""
    corpus, messages = _load_quietly(source, options)
    log_notices(messages)
    return corpus


def _load_quietly(source: FilesOrCorpus, options: ReadOptions) -> tuple[Corpus, list[str]]:
    """Return a split's corpus and the notices from reading it, without logging them."""
    if isinstance(source, Corpus):
        return source, []
    entry = read_cached(source, options)
    reports = [
        ReadReport(file.path, messages, Counter(counts))
        for file, (messages, counts) in zip(source, entry["reports"], strict=True)
    ]
    # The cache stores JSON, which turns int keys into strings and named tuples into lists.
    raw_tokenizations = {
        int(index): RawTokenization(tokens, tags, bounds, [MisalignedSpan(*e) for e in entities])
        for index, (tokens, tags, bounds, entities) in entry["raw_tokenizations"].items()
    }
    tokens, tags, offsets = (entry[name].numpy() for name in ARRAY_FIELDS)
    corpus = Corpus(
        entry["words"],
        entry["tag_names"],
        tokens,
        tags,
        offsets,
        input_format=entry["input_format"],
        raw_tokenizations=raw_tokenizations,
        documents={int(index): name for index, name in entry["documents"].items()},
        file_starts=entry["file_starts"],
    )
    for name, names in entry["columns"].items():
        corpus.columns[name] = Column(names, entry[f"column {name}"].numpy())
    return corpus, notices(reports) + count_notices(reports)


def load_training(source: FilesOrCorpus, options: ReadOptions) -> tuple[Corpus, ReadOptions]:
    """Load the train split, and return it with the options for reading the other splits.

    If the training tokens are single characters and no tokenizer is set, the returned options
    split raw text into characters too.
    """
    corpus, messages = _load_quietly(source, options)
    if not options.tokenizer and are_characters(corpus.words, corpus.word_counts()):
        options = replace(options, tokenizer="characters")
        if corpus.has_spans and isinstance(source, list) and can_be_cached(source, options):
            # Read it again with this tokenizer, since part of it may be held out for scoring.
            corpus, messages = _load_quietly(source, options)
    log_notices(messages)
    return corpus, options


def read_cached(files: Sequence[InputFile], options: ReadOptions) -> Entry:
    """Parse tagged files into a cache entry, or open the entry for the same bytes and options."""

    def build() -> Entry:
        sources = [FileSource(file.path, options, tags_file=file.tags) for file in files]
        corpus = read_all(sources)
        note_unannotated_texts(sources)
        entry: Entry = {
            "words": corpus.words,
            "tag_names": corpus.tag_names,
            "input_format": corpus.input_format,
            "raw_tokenizations": corpus.raw_tokenizations,
            "columns": {name: column.names for name, column in corpus.columns.items()},
            "documents": corpus.documents,
            "file_starts": corpus.file_starts,
            # The notices are cached too, so that every run shows them.
            "reports": [(source.notices, source.counts) for source in sources],
        }
        for name in ARRAY_FIELDS:
            entry[name] = torch.from_numpy(getattr(corpus, name))
        for name, column in corpus.columns.items():
            entry[f"column {name}"] = torch.from_numpy(column.values)
        return entry

    if not can_be_cached(files, options):
        return build()
    digests = [list(map(file_digest, file.parts)) for file in files]
    return cached([digests, vars(options)], build)


def can_be_cached(files: Sequence[InputFile], options: ReadOptions) -> bool:
    """Return True if the files and the options can be hashed into a cache key.

    A pipe can't be hashed, because it can be read only once. Nor can a tokenizer function.
    """
    are_regular_files = all(part.is_file() for file in files for part in file.parts)
    return are_regular_files and not callable(options.tokenizer)
