"""How a vocabulary is made from the training split."""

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
from padless.tagging.corpus.token_inputs import warn_of_new_values
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.options import LEAK
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.pretrained.hf_embeddings import load_subword_vectors
from padless.tagging.pretrained.transformer_config import transformer_for, transformer_settings
from padless.tagging.pretrained.vector_files import load_word_vectors
from padless.tagging.pretrained.vectors import Vectors
from padless.tagging.settings import check_tagger_settings


@dataclass
class VocabularyConfig:
    scheme: str | Sequence[str | None] | None = None  # or one for each tag column
    min_count: int = 1
    spelling_features: bool = True
    gazetteers: Any = ()  # a path or several
    vectors: Any = None  # `file`, `model` and `max_words`
    transformer: Any = None  # a name, or `model`, `lr` and `layer_groups`

    def __post_init__(self) -> None:
        self.gazetteers = [Path(path).expanduser() for path in _several(self.gazetteers)]
        self.vectors, known = self.vectors or {}, {"file", "model", "max_words"}
        if not isinstance(self.vectors, Mapping) or self.vectors.keys() - known:
            raise ConfigError(f"vectors takes file, model and max_words, not {self.vectors!r}")
        for scheme in self.scheme if _is_list(self.scheme) else [self.scheme]:
            check("data.scheme", scheme, Literal[SCHEMES] | None)
        self.transformer = transformer_settings(self.transformer)
        check_tagger_settings(vocabulary=vars(self), vectors=self.vectors)

    def build(
        self,
        train: Corpus,
        options: ReadOptions,
        store: FrozenVectorCache,
        start: Vocabulary | None = None,
    ) -> Vocabulary:
        """With a `start`, its numbers and its vectors are kept, and what is new is added."""
        tags = selected_tag_columns(train, options)
        self._check_schemes(len(tags))
        ready = with_tag_columns(start or Vocabulary(vectors=self.tables()), tags)
        ready = with_feature_columns(ready, options)
        train = match_model_columns("train", train, ready, options)
        if start and start.feature_columns:
            warn_of_new_values("train", train, ready)
        for name in ready.feature_columns:
            if any(map(train.columns[name].equals, tags.values())):
                raise ConfigError(f"feature_columns names {name}, {LEAK}")
        vocabulary = self._grown(train, ready)
        transformer = transformer_for(self.transformer, start, train, store)
        return replace(vocabulary, transformer=transformer) if transformer else vocabulary

    def _check_schemes(self, columns: int) -> None:
        given = len(self.scheme) if _is_list(self.scheme) else 1
        if self.scheme is not None and given != columns:
            several = "a list with a scheme, or null, for each tag column"
            wanted = several if columns > 1 else "one name"
            raise ConfigError(f"data.scheme must be {wanted}, not {self.scheme!r}")

    def _grown(self, train: Corpus, start: Vocabulary) -> Vocabulary:
        known = gazetteer_labels(start.features)
        files = label_gazetteer_files(self.gazetteers, known)
        vocabulary = extend_vocabulary(
            start,
            train,
            min_count=self.min_count,
            use_spelling=self.spelling_features,
            gazetteers=read_gazetteers(files),
            scheme=list(self.scheme) if _is_list(self.scheme) else self.scheme,
        )
        used = gazetteer_labels(vocabulary.features) if files else set()
        for label, path in files.items():
            if label in known:
                log.warning(
                    "%s adds to the model's list %s; if it is another, rename it", path, label
                )
            elif label not in used:
                log.warning("%s lists no word of the training data, so it has no effect", path)
        return vocabulary

    def tables(self) -> list[Vectors]:
        files, models = (_several(self.vectors.get(kind)) for kind in ("file", "model"))
        limit = self.vectors.get("max_words")
        tables: list[Vectors] = [load_word_vectors(Path(f).expanduser(), limit) for f in files]
        tables += [load_subword_vectors(str(model)) for model in models]
        return [table.standardised() for table in tables]


def _is_list(value: Any) -> TypeGuard[Sequence]:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _several(value: Any) -> list:
    return [value] if isinstance(value, str | PathLike) else list(value or ())
