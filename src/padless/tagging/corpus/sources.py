"""The work that `TaggingData` does before batching: read the splits, build a vocabulary, encode."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from padless.errors import ConfigError
from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.corpus.column_matching import match_model_columns
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import (
    warn_about_absent_types,
    warn_about_small_validation,
    warn_about_splits,
)
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.corpus.encoding import EncodedSplit, encode
from padless.tagging.corpus.entity_swaps import add_entity_swaps
from padless.tagging.corpus.folds import check_fold, split_training_data
from padless.tagging.corpus.split_sources import refuse_unused_options, split_source
from padless.tagging.corpus.splits import (
    SPLITS,
    can_be_cached,
    load_split,
    load_training,
    read_cached,
)
from padless.tagging.corpus.unlabelled import (
    hint_at_ignore_tag,
    mark_unlabelled,
    warn_if_ignore_tag_is_unused,
    warn_if_only_entities_are_labelled,
)
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.corpus.vocabulary_config import VocabularyConfig
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import Paths, describe_paths, refuse_unused_span_options
from padless.tagging.formats.guess.saved_options import open_with_saved_options
from padless.tagging.formats.options import CUSTOM_TOKENIZER
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache


class SplitSources:
    """Reads the train, val and test splits, builds their vocabulary, and encodes them.

    Each step runs on first use and not in the constructor, because the LightningModule that the
    Trainer is given later may bring its own vocabulary and read options.

    Args:
        splits: The paths or the sentences of "train", "val" and "test". None or False if absent.
        tag_files: For each split, the files of its tags if these are apart from its words.
        read_options: The fields of `ReadOptions` that the user has set.
        split_settings: The keyword arguments of `split_training_data`.
        config: The settings for building the vocabulary.
        vocabulary: An existing vocabulary to use instead of building one.
        grow: Whether to extend the existing vocabulary with the train split.
        transformer_device: The device on which a frozen transformer runs.
        entity_swaps: How many copies to add of each training sentence that has entities.
    """

    def __init__(
        self,
        splits: Mapping[str, Any],
        tag_files: Mapping[str, Paths | None],
        read_options: Mapping[str, Any],
        split_settings: Mapping[str, Any],
        config: VocabularyConfig,
        vocabulary: Vocabulary | None,
        grow: bool,
        transformer_device: str | None,
        entity_swaps: int,
    ) -> None:
        present = {name: s for name, s in splits.items() if s is not None and s is not False}
        check_fold(split_settings["folds"], split_settings["fold"], present)
        for name, paths in tag_files.items():
            if paths is not None and name not in present:
                raise ConfigError(
                    f"{name}_tags needs the file of the words that its tags belong to. "
                    f"Give that file as {name}"
                )
        if entity_swaps and "train" not in present:
            raise ConfigError("entity_swaps adds to the train split, and there is none")
        if "batch_size" in read_options:
            raise ConfigError(
                "TaggingData has no batch_size: give max_sentences, or better max_tokens"
            )
        if vocabulary is not None:
            if config.vectors or (not grow and config != VocabularyConfig()):
                raise ConfigError(
                    "a given vocabulary is made already, so it takes no settings. Leave out "
                    "vectors and, unless grow=True, also scheme, min_count, spelling_features, "
                    "gazetteers and transformer"
                )
            read_options = _column_options(vocabulary, grow) | dict(read_options)

        self._split_settings = dict(split_settings)
        if splits["val"] is not None:  # There is a val split, or False: hold out no sentences.
            self._split_settings["val_fraction"] = 0
        self._config = config
        self._vocabulary = vocabulary
        self._grow = grow
        self._entity_swaps = entity_swaps
        self._vector_cache = FrozenVectorCache(transformer_device)
        self._user_options = dict(read_options)
        self.options = ReadOptions.from_dict(read_options)
        self._sources = {
            name: split_source(name, split, self.options, tag_files[name])
            for name, split in present.items()
        }
        refuse_unused_options(self._sources.values(), read_options)
        # The list of files of each split that isn't in memory.
        self._file_lists = [source for source in self._sources.values() if isinstance(source, list)]

    @cached_property
    def corpora(self) -> dict[str, Corpus]:
        """The corpus of each split, including any splits that are held out from train."""
        corpora = {}
        for name, source in self._sources.items():
            if name == "train":
                corpora[name], self.options = load_training(source, self.options)
            else:
                corpora[name] = load_split(source, self.options)
        formats = [corpus.input_format for corpus in corpora.values()]
        refuse_unused_span_options(self.options, formats)
        if "train" in corpora:
            corpora |= split_training_data(corpora["train"], **self._split_settings)
        corpora = {name: corpora[name] for name in SPLITS if name in corpora}  # in the usual order
        # Only training may use tokens that were split with the help of the gold entity spans.
        corpora = {name: c if name == "train" else c.retokenized() for name, c in corpora.items()}
        warn_if_ignore_tag_is_unused(corpora.values(), self.options)
        if "train" in corpora:
            hint_at_ignore_tag("train", corpora["train"], self.options)
        corpora = {name: mark_unlabelled(name, c, self.options) for name, c in corpora.items()}
        warn_about_splits(corpora)
        return corpora

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary. On first use, it is built from the train split or extended with it."""
        if self._vocabulary is None and "train" not in self._sources:
            raise ConfigError(
                "a vocabulary can't be built with no train split, "
                "so give vocabulary=module.vocabulary"
            )
        if self._grow and "train" not in self._sources:
            raise ConfigError(
                "grow=True adds the words and tags of the train split to the vocabulary, but there "
                "is no train split. Give train=, or leave out grow=True"
            )
        if self._grow or self._vocabulary is None:
            train = self.corpora["train"]
            self._vocabulary = self._config.build(
                train, self.options, self._vector_cache, self._vocabulary
            )
            if self._grow:
                columns = [train.tagged_by(name) for name in self._vocabulary.columns] or [train]
                for column, tagset in zip(columns, self._vocabulary.tagsets, strict=True):
                    warn_about_absent_types(column, tagset)
            self._grow = False
        return self._vocabulary

    def encode(self) -> dict[str, EncodedSplit]:
        """Encode every split with the vocabulary."""
        vocabulary = self.vocabulary
        corpora = self.corpora
        self._vector_cache.refuse_unused_device(vocabulary.transformer)
        matched = {
            name: match_model_columns(name, corpus, vocabulary, self.options)
            for name, corpus in corpora.items()
        }
        splits = encode(matched, vocabulary, self._vector_cache)
        if "train" in splits:
            warn_if_only_entities_are_labelled(splits["train"].corpus, vocabulary.named_tagsets)
        # The built-in sample is only a demonstration, and nobody chooses a model on it.
        is_sample = any(files[0].path.parent == SAMPLE for files in self._file_lists)
        if {"train", "val"} <= splits.keys() and not (self._split_settings["folds"] or is_sample):
            warn_about_small_validation(splits["val"].corpus, vocabulary.tags)
        if self._entity_swaps:
            seed = self._split_settings["seed"]
            splits["train"] = add_entity_swaps(
                splits["train"], vocabulary, self._vector_cache, self._entity_swaps, seed
            )
        return splits

    def fill_cache(self) -> None:
        """Parse the files into the disk cache, so that the other ranks needn't parse them."""
        for files in self._file_lists:
            if can_be_cached(files, self.options):
                read_cached(files, self.options)

    def use_read_options_of(self, module: Any) -> None:
        """Read files as the module's training file was read, unless the user's options differ."""
        is_already_read = "corpora" in vars(self)  # `cached_property` stores its value there
        if not self._file_lists or is_already_read:
            return
        if hasattr(module, "blueprint") and module.blueprint.reading:
            saved_options = module.blueprint.reading | module.blueprint.splitting
            first_file = self._file_lists[0][0]
            if first_file.is_rereadable:  # Looking at the start of a pipe would use it up.
                source = open_with_saved_options(first_file, self._user_options, saved_options)
                self.options = source.options

    def use_vocabulary_of(self, module: Any) -> bool:
        """Switch to the module's vocabulary, if it has one. Return True if that is a change."""
        self.use_read_options_of(module)
        vocabulary = getattr(module, "vocabulary", None)
        if not isinstance(vocabulary, Vocabulary):
            return False
        previous = self._vocabulary
        self._vocabulary = vocabulary
        self._grow = False
        has_changed = previous is None or previous.fingerprint != vocabulary.fingerprint
        if has_changed and self._config != VocabularyConfig():
            log.warning(
                "the module's own vocabulary is used, so the DataModule's vocabulary settings "
                "(such as min_count) have no effect"
            )
        return has_changed

    def reading(self) -> dict[str, Any]:
        """Return the options with which the first split was read, for saving with the model."""
        first_corpus = next(iter(self.corpora.values()))
        options = {name: getattr(self.options, name) for name in self._user_options}
        if callable(self.options.tokenizer):  # A function can't be saved, so save a placeholder.
            options["tokenizer"] = CUSTOM_TOKENIZER
        elif first_corpus.has_spans:
            options["tokenizer"] = self.options.tokenizer or "treebank"
        return options | {"input_format": first_corpus.input_format}

    def describe(self) -> dict[str, str]:
        """Return a line for each split, with its size and its source.

        File names are given without their folders, as the lines may be published in a model card.
        """
        lines = {}
        for name, corpus in self.corpora.items():
            source = self._sources[name if name in self._sources else "train"]
            inputs = source if isinstance(source, list) else []
            files = [Path(file.path.name) for file in inputs if file.records is None]
            size = f"{counted(len(corpus), 'sentence')}, {counted(len(corpus.tokens), 'token')}"
            lines[name] = f"{size}, from {describe_paths(files) if files else 'memory'}"
        if folds := self._split_settings["folds"]:
            lines["test"] += f", as fold {self._split_settings['fold']} of {folds}"
        if self._entity_swaps:
            lines["train"] += (
                f", and copies with swapped entities (entity_swaps={self._entity_swaps})"
            )
        return lines


def _column_options(vocabulary: Vocabulary, grow: bool) -> dict[str, Any]:
    """Return the read options that select the vocabulary's tag columns and feature columns.

    With `grow`, the tag columns are left for the user to choose.
    """
    options = {}
    if vocabulary.columns and not grow:
        options["tag_column"] = list(vocabulary.columns)
    if vocabulary.feature_columns:
        options["feature_columns"] = list(vocabulary.feature_columns)
    return options
