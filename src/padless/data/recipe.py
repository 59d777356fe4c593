"""How a vocabulary is made from the training split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from padless.data.corpus import Corpus
from padless.data.encoding import grow
from padless.data.gazetteers import labelled, labels_in, read_gazetteers
from padless.data.pretrained.huggingface import load_subword_vectors
from padless.data.pretrained.vector_files import load_word_vectors
from padless.data.pretrained.vectors import Vectors
from padless.data.schemes import SCHEMES
from padless.data.vocabulary import Vocabulary
from padless.errors import ConfigError
from padless.system.notices import log
from padless.system.settings import check, check_settings


@dataclass
class Recipe:
    scheme: str | None = None
    min_count: int = 1
    spelling_features: bool = True
    gazetteers: Any = ()  # a path or several
    vectors: Mapping[str, Any] = field(default_factory=dict)  # `file`, `model` and `max_words`

    def __post_init__(self) -> None:
        self.gazetteers = [Path(path).expanduser() for path in _several(self.gazetteers)]
        if not isinstance(self.vectors, Mapping) or {*self.vectors} - {
            "file",
            "model",
            "max_words",
        }:
            raise ConfigError(f"vectors takes file, model and max_words, not {self.vectors!r}")
        check("data.scheme", self.scheme, Literal[SCHEMES] | None)
        check_settings({"vocabulary": vars(self), "vectors": self.vectors})

    def vocabulary(self, train: Corpus, start: Vocabulary | None = None) -> Vocabulary:
        """With a `start`, its numbers and its vectors are kept, and what is new is added."""
        known = labels_in(start.features if start else ())
        files = labelled(self.gazetteers, known)
        vocabulary = grow(
            start or Vocabulary(vectors=self.tables()),
            train,
            min_count=self.min_count,
            use_spelling=self.spelling_features,
            gazetteers=read_gazetteers(files),
            scheme=self.scheme,
        )
        used = labels_in(vocabulary.features) if files else set()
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


def _several(value: Any) -> list:
    return [value] if isinstance(value, str | PathLike) else list(value or ())
