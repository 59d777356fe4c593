"""The settings for building a vocabulary, and the code that applies them to the training split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeGuard

from padless.errors import ConfigError
from padless.system.notices import log
from padless.system.validation import check
from padless.tagging.corpus.column_matching import (
    match_model_columns,
    selected_tag_columns,
    warn_of_new_values,
    with_feature_columns,
    with_tag_columns,
)
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.encoding import extend_vocabulary
from padless.tagging.corpus.gazetteers import (
    gazetteer_labels,
    label_gazetteer_files,
    read_gazetteers,
)
from padless.tagging.corpus.schemes import SCHEMES
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.options import LABEL_LEAK_MESSAGE
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.pretrained.hf_embeddings import load_subword_vectors
from padless.tagging.pretrained.transformer_config import transformer_for, transformer_settings
from padless.tagging.pretrained.vector_files import load_word_vectors
from padless.tagging.pretrained.vectors import Vectors
from padless.tagging.settings import check_tagger_settings


@dataclass
class VocabularyConfig:
    """The validated settings for building a vocabulary. `TaggingData` takes each as an argument."""

    scheme: str | Sequence[str | None] | None = None  # a tag scheme, or one for each tag column
    min_count: int = 1
    spelling_features: bool = True
    gazetteers: Any = ()  # a path or a list of paths
    vectors: Any = None  # a dict with any of the keys `file`, `model` and `max_words`
    transformer: Any = None  # a model name, or a dict with `model`, `lr` and `layer_groups`

    def __post_init__(self) -> None:
        self.gazetteers = [Path(path).expanduser() for path in _as_list(self.gazetteers)]
        self.vectors = self.vectors or {}
        vector_keys = {"file", "model", "max_words"}
        if not isinstance(self.vectors, Mapping) or self.vectors.keys() - vector_keys:
            raise ConfigError(f"vectors takes file, model and max_words, not {self.vectors!r}")
        for scheme in self.scheme if _is_list(self.scheme) else [self.scheme]:
            check("data.scheme", scheme, Literal[SCHEMES] | None)
        self.transformer = transformer_settings(self.transformer)
        check_tagger_settings(vocabulary=vars(self), vectors=self.vectors)

    def build(
        self,
        train: Corpus,
        options: ReadOptions,
        vector_cache: FrozenVectorCache,
        existing: Vocabulary | None = None,
    ) -> Vocabulary:
        """Build the vocabulary of the training corpus.

        With an `existing` vocabulary, keep its ids and its pretrained vectors, and add what is new.
        """
        tag_columns = selected_tag_columns(train, options)
        self._check_scheme_count(len(tag_columns))
        initial = with_tag_columns(existing or Vocabulary(vectors=self.tables()), tag_columns)
        initial = with_feature_columns(initial, options)
        train = match_model_columns("train", train, initial, options)
        if existing and existing.feature_columns:
            warn_of_new_values("train", train, initial)
        for name in initial.feature_columns:
            # A name and a column number can refer to the same column, so compare the values.
            if any(map(train.columns[name].equals, tag_columns.values())):
                raise ConfigError(f"feature_columns names {name}, {LABEL_LEAK_MESSAGE}")
        vocabulary = self._extend(initial, train)
        transformer = transformer_for(self.transformer, existing, train, vector_cache)
        return replace(vocabulary, transformer=transformer) if transformer else vocabulary

    def _check_scheme_count(self, num_columns: int) -> None:
        """Raise `ConfigError` if `scheme` is set, but doesn't have one item for each tag column."""
        num_schemes = len(self.scheme) if _is_list(self.scheme) else 1
        if self.scheme is not None and num_schemes != num_columns:
            one_for_each = "a list with a scheme, or null, for each tag column"
            expected = one_for_each if num_columns > 1 else "one name"
            raise ConfigError(f"data.scheme must be {expected}, not {self.scheme!r}")

    def _extend(self, initial: Vocabulary, train: Corpus) -> Vocabulary:
        """Add the corpus and the gazetteers to `initial`, and warn about suspect gazetteers."""
        existing_labels = gazetteer_labels(initial.features)
        files = label_gazetteer_files(self.gazetteers, existing_labels)
        vocabulary = extend_vocabulary(
            initial,
            train,
            min_count=self.min_count,
            use_spelling=self.spelling_features,
            gazetteers=read_gazetteers(files),
            scheme=list(self.scheme) if _is_list(self.scheme) else self.scheme,
        )
        used_labels = gazetteer_labels(vocabulary.features) if files else set()
        for label, path in files.items():
            if label in existing_labels:
                message = (
                    "%s adds to the model's list %s, a gazetteer of the same name. "
                    "If the two should be separate features, rename the file"
                )
                log.warning(message, path, label)
            elif label not in used_labels:
                log.warning("%s lists no word of the training data, so it has no effect", path)
        return vocabulary

    def tables(self) -> list[Vectors]:
        """Load the pretrained embedding tables that `vectors` names, centered and scaled."""
        files = _as_list(self.vectors.get("file"))
        models = _as_list(self.vectors.get("model"))
        max_words = self.vectors.get("max_words")
        tables: list[Vectors] = [load_word_vectors(Path(f).expanduser(), max_words) for f in files]
        tables += [load_subword_vectors(str(model)) for model in models]
        return [table.standardised() for table in tables]


def _is_list(value: Any) -> TypeGuard[Sequence]:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _as_list(value: Any) -> list:
    """Turn None, a single path or name, or several of them into a list."""
    return [value] if isinstance(value, str | PathLike) else list(value or ())
