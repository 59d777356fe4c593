"""A DataModule's three steps before batching: read the splits, build the vocabulary, encode."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from padless.errors import ConfigError
from padless.system.notices import log
from padless.tagging.corpus.column_matching import match_model_columns
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import warn_about_splits
from padless.tagging.corpus.encoding import EncodedSplit, encode
from padless.tagging.corpus.folds import check_fold, split_training_data
from padless.tagging.corpus.splits import (
    SPLITS,
    can_be_cached,
    load_split,
    load_training,
    read_cached,
    refuse_unused_options,
    split_source,
)
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.corpus.vocabulary_config import VocabularyConfig
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import Paths, name_of, refuse_unused_span_options
from padless.tagging.formats.guess.saved_options import open_with_saved_options
from padless.tagging.formats.options import CUSTOM
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache


class SplitSources:
    """Each step runs on first use, because the Trainer's module may bring its own vocabulary."""

    def __init__(
        self,
        splits: Mapping[str, Any],
        tags: Mapping[str, Paths | None],
        read_options: Mapping[str, Any],
        cuts: Mapping[str, Any],  # the arguments of `split_training_data`
        config: VocabularyConfig,
        vocabulary: Vocabulary | None,
        grow: bool,
        transformer_device: str | None,
    ) -> None:
        given = {name: s for name, s in splits.items() if s is not None and s is not False}
        check_fold(cuts["folds"], cuts["fold"], given)
        if alone := [name for name in tags if tags[name] is not None and name not in given]:
            raise ConfigError(f"{alone[0]}_tags needs the file of their words, as {alone[0]}")
        if "batch_size" in read_options:
            raise ConfigError("there is no batch_size: give max_sentences, or better max_tokens")
        if vocabulary is not None:
            if config.vectors or (not grow and config != VocabularyConfig()):
                raise ConfigError("a given vocabulary is made already, so it takes no settings")
            read_options = _columns_of(vocabulary, grow) | dict(read_options)

        self._cuts = {**cuts, "val_fraction": cuts["val_fraction"] if splits["val"] is None else 0}
        self._config, self._vocabulary, self._grow = config, vocabulary, grow
        self._store = FrozenVectorCache(transformer_device)
        self._given, self.options = dict(read_options), ReadOptions.named(read_options)
        self._origins = {
            n: split_source(n, split, self.options, tags[n]) for n, split in given.items()
        }
        refuse_unused_options(self._origins.values(), read_options)
        self._files = [origin for origin in self._origins.values() if isinstance(origin, list)]

    @cached_property
    def corpora(self) -> dict[str, Corpus]:
        corpora = {}
        for name, origin in self._origins.items():
            if name == "train":
                corpora[name], self.options = load_training(origin, self.options)
            else:
                corpora[name] = load_split(origin, self.options)
        refuse_unused_span_options(
            self.options, [corpus.input_format for corpus in corpora.values()]
        )
        if "train" in corpora:
            corpora |= split_training_data(corpora["train"], **self._cuts)
        corpora = {name: corpora[name] for name in SPLITS if name in corpora}
        corpora = {name: c if name == "train" else c.without_help() for name, c in corpora.items()}
        warn_about_splits(corpora)
        return corpora

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None and "train" not in self._origins:
            raise ConfigError("with no train split, give vocabulary=module.vocabulary")
        if self._grow or self._vocabulary is None:
            train = self.corpora["train"]
            self._vocabulary = self._config.build(
                train, self.options, self._store, self._vocabulary
            )
            self._grow = False
        return self._vocabulary

    def encode(self) -> dict[str, EncodedSplit]:
        vocabulary, corpora = self.vocabulary, self.corpora.items()
        self._store.refuse_if_idle(vocabulary.transformer)
        named = {
            name: match_model_columns(name, c, vocabulary, self.options) for name, c in corpora
        }
        return encode(named, vocabulary, self._store)

    def fill_cache(self) -> None:
        for files in self._files:
            if can_be_cached(files, self.options):
                read_cached(files, self.options)

    def read_like(self, module: Any) -> None:
        """Unless the options say otherwise, read files as the module's training file was read."""
        is_unread = self._files and "corpora" not in vars(self)
        if is_unread and hasattr(module, "blueprint") and module.blueprint.reading:
            reading, first = (
                module.blueprint.reading | module.blueprint.splitting,
                self._files[0][0],
            )
            if first.path.is_file():
                self.options = open_with_saved_options(first, self._given, reading).options

    def use_vocabulary_of(self, module: Any) -> bool:
        """Take over the module's vocabulary, if it has one. Return True if that is a change."""
        self.read_like(module)
        vocabulary, before = getattr(module, "vocabulary", None), self._vocabulary
        if not isinstance(vocabulary, Vocabulary):
            return False
        self._vocabulary, self._grow = vocabulary, False
        is_new = before is None or before.fingerprint != vocabulary.fingerprint
        if is_new and self._config != VocabularyConfig():
            log.warning("the module's own vocabulary is used, whatever the data's settings")
        return is_new

    def reading(self) -> dict[str, Any]:
        """The options with which the first split was read."""
        first = next(iter(self.corpora.values()))
        given = {name: getattr(self.options, name) for name in self._given}
        if callable(self.options.tokenizer):
            given["tokenizer"] = CUSTOM
        elif first.has_spans:
            given["tokenizer"] = self.options.tokenizer or "treebank"
        return given | {"input_format": first.input_format}

    def describe(self) -> dict[str, str]:
        """File names are given without their folders, as this may be published with a model."""
        lines = {}
        for name, corpus in self.corpora.items():
            origin = self._origins[name if name in self._origins else "train"]
            files = [Path(file.path.name) for file in origin] if isinstance(origin, list) else []
            source = name_of(files) if files else "memory"
            lines[name] = f"{len(corpus):,} sentences, {len(corpus.tokens):,} tokens, from {source}"
        if self._cuts["folds"]:
            lines["test"] += f", as fold {self._cuts['fold']} of {self._cuts['folds']}"
        return lines


def _columns_of(vocabulary: Vocabulary, grow: bool) -> dict[str, Any]:
    """Reader options for the vocabulary's columns. With `grow`, the user picks the tag columns."""
    tags = [] if grow else list(vocabulary.columns)
    columns = {"tag_column": tags, "feature_columns": list(vocabulary.feature_columns)}
    return {option: names for option, names in columns.items() if names}
