"""Where a DataModule's splits come from, and the options with which they are read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from padless.errors import ConfigError
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.splits import (
    Split,
    can_be_cached,
    load_split,
    load_training,
    origin_of,
    read_cached,
    refuse_idle_options,
)
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import Paths, name_of, refuse_idle_for_spans
from padless.tagging.formats.guess.like import source_like
from padless.tagging.formats.options import CUSTOM


class Origins:
    """Each split's files, or its sentences. No file is opened before it has to be."""

    def __init__(
        self,
        splits: Mapping[str, Split | None],
        tags: Mapping[str, Paths | None],
        read_options: Mapping[str, Any],
    ) -> None:
        self._given, self.options = dict(read_options), ReadOptions.named(read_options)
        if alone := [name for name in splits if splits[name] is None and tags[name] is not None]:
            raise ConfigError(f"{alone[0]}_tags needs the file of their words, as {alone[0]}")
        self._origins = {
            name: origin_of(name, split, self.options, tags[name])
            for name, split in splits.items()
            if split is not None
        }
        refuse_idle_options(self._origins.values(), read_options)
        self._files = [origin for origin in self._origins.values() if isinstance(origin, list)]

    def __contains__(self, name: str) -> bool:
        return name in self._origins

    def read(self) -> dict[str, Corpus]:
        corpora = {}
        for name, origin in self._origins.items():
            if name == "train":
                corpora[name], self.options = load_training(origin, self.options)
            else:
                corpora[name] = load_split(origin, self.options)
        refuse_idle_for_spans(self.options, [corpus.input_format for corpus in corpora.values()])
        return corpora

    def fill_cache(self) -> None:
        for files in self._files:
            if can_be_cached(files, self.options):
                read_cached(files, self.options)

    def reading(self, first: Corpus) -> dict[str, Any]:
        """How the first split was read."""
        given = {name: getattr(self.options, name) for name in self._given}
        if callable(self.options.tokenizer):
            given["tokenizer"] = CUSTOM
        elif first.has_spans:
            given["tokenizer"] = self.options.tokenizer or "treebank"
        return given | {"input_format": first.input_format}

    def follow(self, reading: Mapping[str, Any]) -> None:
        """Where the options are silent, read the files as another was read."""
        if self._files and (first := self._files[0][0]).path.is_file():
            self.options = source_like(first, self._given, reading).options

    def describe(self, name: str, corpus: Corpus) -> str:
        """Without folders, as this may be published with a model."""
        origin = self._origins[name if name in self else "train"]
        files = [Path(file.path.name) for file in origin] if isinstance(origin, list) else []
        source = name_of(files) if files else "memory"
        return f"{len(corpus):,} sentences, {len(corpus.tokens):,} tokens, from {source}"
