"""From the `transformer` settings to the transformer of a vocabulary."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from padless.errors import ConfigError
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.hf_embeddings import name_of
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import Transformer, load_transformer
from padless.tagging.settings import check_tagger_settings

KEYS = ("model", "lr", "layer_groups")
SAMPLE = 8192  # tokens, from which the mean and the deviation of the vectors are taken


def transformer_settings(given: Any) -> dict[str, Any]:
    """Checked, and without those that are null."""
    given = {"model": given} if isinstance(given, str | PathLike) else given or {}
    if not isinstance(given, Mapping) or {*given} - {*KEYS}:
        raise ConfigError(f"transformer takes model, lr and layer_groups, not {given!r}")
    settings = {key: value for key, value in given.items() if value is not None}
    if isinstance(settings.get("model"), PathLike):
        settings["model"] = str(settings["model"])
    check_tagger_settings(transformer=settings)
    return settings


def transformer_for(
    settings: Mapping[str, Any], start: Vocabulary | None, train: Corpus, store: FrozenVectorCache
) -> Transformer | None:
    """A model that has one keeps it, with the weights that it has now."""
    if start and (own := start.transformer):
        _refuse_another(settings, own)
        return replace(own, lr=settings.get("lr"), was_tuned=own.was_tuned or not own.is_frozen)
    if "model" not in settings:
        if settings:
            raise ConfigError(f"transformer.{next(iter(settings))} needs transformer.model")
        return None
    transformer = load_transformer(settings["model"], settings.get("layer_groups"))
    sample = np.arange(0, len(train), len(train.tokens) // SAMPLE + 1)
    if "lr" in settings:
        vectors = UncachedVectors(Subwords(train, transformer), transformer.reader(store.device))(
            sample
        )
    else:
        vectors = store.vectors("train", train, transformer)(sample)
    return replace(transformer.standardised(vectors.cpu()), lr=settings.get("lr"))


def _refuse_another(settings: Mapping[str, Any], own: Transformer) -> None:
    given = dict(settings) | {"model": name_of(settings.get("model", own.source))}
    for key, value in {"model": own.source, "layer_groups": own.layer_groups}.items():
        if given.get(key, value) != value:
            raise ConfigError(
                f"transformer.{key} can't be changed in a trained model, and it was {value}. "
                f"To keep that, set transformer.{key}=null."
            )
