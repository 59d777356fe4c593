"""The values that each setting may take, whether it comes from a config, from Python or a file."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from padless.errors import ConfigError

MOST = 2**63 - 1  # what a tensor or an array can hold
Whole = Annotated[int, Field(ge=0, le=MOST)]
Count = Annotated[int, Field(gt=0, le=MOST)]
Number = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Limit = Annotated[int, Field(ge=-1, le=MOST)]  # -1 is no limit

KINDS: dict[str, Any] = {
    "seed": Annotated[int, Field(ge=0, lt=2**64)],
    "keep": Literal["best", "last"],
    "lazy_adam": Literal["auto", True, False],
    "trust_code": bool,
    "metrics": dict | None,
    "optimizer.groups": dict | None,
    "checkpoint_minutes": Number,
    "data.val_fraction": Share,
    "data.split_seed": Annotated[int, Field(ge=0)],
    "data.folds": Annotated[int, Field(ge=2, le=MOST)] | None,
    "data.fold": Whole | None,
    "data.num_workers": Whole,
    "vocabulary.min_count": Count,
    "vocabulary.spelling_features": bool,
    "vectors.max_words": Count | None,
    "transformer.model": Annotated[str, Field(min_length=1)] | None,
    "transformer.lr": Annotated[float, Field(gt=0)] | None,
    "transformer.layer_groups": Count | None,
    "strategy.length": Count | None,
    "batching.max_tokens": Count | None,
    "batching.max_sentences": Count | None,
    "model.dropout": Share,
    "model.miss_cost": Number,
    "model.embedder.word_size": Whole,
    "model.embedder.char_size": Count,
    "model.embedder.char_filters": Whole,
    "model.embedder.char_width": Count,
    "model.embedder.feature_size": Whole,
    "model.embedder.pretrained_size": Whole,
    "model.embedder.word_dropout": Number,
    "model.embedder.pretrained_dropout": Share,
    "model.inputs.column_size": Count,
    "model.inputs.transformer_size": Count,
    "model.inputs.transformer_dropout": Share,
    "model.encoder.hidden_size": Count,
    "model.encoder.num_layers": Count,
    "model.encoder.dropout": Share,
    "optimizer.lr": Number,
    "optimizer.weight_decay": Number,
    "scheduler.warmup": Share,
    "callbacks.early_stopping.patience": Whole,
    "trainer.num_nodes": Count,
    "trainer.min_epochs": Whole | None,
    "trainer.max_epochs": Limit | None,
    "trainer.min_steps": Whole | None,
    "trainer.max_steps": Limit,
    "trainer.accumulate_grad_batches": Count,
    "trainer.gradient_clip_val": Number | None,
    "trainer.limit_train_batches": Number | None,
    "trainer.limit_val_batches": Number | None,
    "trainer.limit_test_batches": Number | None,
    "trainer.overfit_batches": Number,
    "trainer.check_val_every_n_epoch": Count | None,
    "trainer.log_every_n_steps": Count,
    "trainer.enable_progress_bar": bool,
}

_adapter = cache(TypeAdapter)


def check_settings(config: Mapping[str, Any], prefix: str = "") -> None:
    """Check those keys of a whole or partial config that are listed above."""
    for name, value in config.items():
        if (key := f"{prefix}{name}") in KINDS:
            check(key, value, KINDS[key])
        elif isinstance(value, Mapping):
            check_settings(value, f"{key}.")


def check(key: str, value: Any, kind: Any) -> None:
    try:
        plain = value.item() if isinstance(value, np.generic) else value
        _adapter(kind).validate_python(plain, strict=True)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].removeprefix("Input should be ")
        raise ConfigError(f"{key} must be {wanted}, not {value!r}") from None


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}"""
    flat = {}
    for key, value in config.items():
        is_group = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": value})
    return flat
