"""Checking the `transformer` settings, and choosing the transformer that a vocabulary gets."""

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
from padless.tagging.pretrained.hf_embeddings import model_name
from padless.tagging.pretrained.subwords import Subwords
from padless.tagging.pretrained.transformer import Transformer, load_transformer
from padless.tagging.settings import check_tagger_settings

KEYS = ("model", "lr", "layer_groups")
SAMPLE_TOKENS = 8192  # The vectors' mean and standard deviation come from about this many tokens.


def transformer_settings(value: Any) -> dict[str, Any]:
    """Return the `transformer` option as a validated dict, without the keys that are None.

    `value` is a mapping, a model's name or path (short for `{"model": value}`), or None.
    """
    if isinstance(value, str | PathLike):
        value = {"model": value}
    elif not value:
        value = {}
    if not isinstance(value, Mapping) or any(key not in KEYS for key in value):
        raise ConfigError(f"transformer takes model, lr and layer_groups, not {value!r}")
    settings = {key: setting for key, setting in value.items() if setting is not None}
    if isinstance(settings.get("model"), PathLike):
        settings["model"] = str(settings["model"])
    check_tagger_settings(transformer=settings)
    return settings


def transformer_for(
    settings: Mapping[str, Any],
    initial_vocabulary: Vocabulary | None,
    train: Corpus,
    cache: FrozenVectorCache,
) -> Transformer | None:
    """Return the transformer for a new vocabulary, or None if it gets none.

    If training starts from a model that has a transformer (`initial_vocabulary`), that one is kept
    with its current weights. Otherwise `settings["model"]` is loaded, and standardised on `train`.
    """
    if initial_vocabulary and initial_vocabulary.transformer:
        trained = initial_vocabulary.transformer
        _refuse_changed_transformer(settings, trained)
        was_tuned = trained.was_tuned or not trained.is_frozen
        return replace(trained, lr=settings.get("lr"), was_tuned=was_tuned)
    if "model" not in settings:
        if settings:
            raise ConfigError(
                f"transformer.{next(iter(settings))} needs transformer.model, the name or folder "
                "of a Hugging Face encoder"
            )
        return None
    transformer = load_transformer(settings["model"], settings.get("layer_groups"))
    # Take every k-th sentence, for about SAMPLE_TOKENS tokens in all.
    sample = np.arange(0, len(train), len(train.tokens) // SAMPLE_TOKENS + 1)
    if "lr" in settings:  # Fine-tuning changes the vectors, so there is no point in caching them.
        uncached = UncachedVectors(
            Subwords(train, transformer), transformer.frozen_encoder(cache.device)
        )
        vectors = uncached(sample)
    else:
        vectors = cache.vectors("train", train, transformer)(sample)
    return replace(transformer.standardised(vectors.cpu()), lr=settings.get("lr"))


def _refuse_changed_transformer(settings: Mapping[str, Any], trained: Transformer) -> None:
    """Raise if the settings name another model or `layer_groups` than the trained model has."""
    requested = dict(settings) | {"model": model_name(settings.get("model", trained.source))}
    for key, value in {"model": trained.source, "layer_groups": trained.layer_groups}.items():
        if requested.get(key, value) != value:
            raise ConfigError(
                f"transformer.{key} can't be changed in a trained model, and it was {value}. "
                f"To keep that value, set transformer.{key}=null."
            )
