"""The allowed type and range of each of the tagger's config keys.

The arguments of a network part, such as `hidden_size`, are not listed here. They are checked
against the type annotations of that part's class.
"""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, MinLen

from padless.system.validation import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    Seed,
    check_settings,
)

ALLOWED_TYPES: dict[str, Any] = {
    "seed": Seed,
    "lazy_adam": Literal["auto", True, False],
    "trust_code": bool,
    "metrics": dict | None,
    "optimizer.groups": dict | None,
    "optimizer.lr": NonNegativeFloat,
    "optimizer.weight_decay": NonNegativeFloat,
    "data.val_fraction": Fraction,
    "data.split_seed": Annotated[int, Ge(0)],
    "data.folds": Annotated[NonNegativeInt, Ge(2)] | None,
    "data.fold": NonNegativeInt | None,
    "data.entity_swaps": NonNegativeInt,
    "data.num_workers": NonNegativeInt,
    "vocabulary.min_count": PositiveInt,
    "vocabulary.spelling_features": bool,
    "vectors.max_words": PositiveInt | None,
    "transformer.model": Annotated[str, MinLen(1)] | None,
    "transformer.lr": Annotated[float, Gt(0)] | None,
    "transformer.layer_groups": PositiveInt | None,
    "batching.max_tokens": PositiveInt | None,
    "batching.max_sentences": PositiveInt | None,
    "model.dropout": Fraction,
    "model.miss_cost": NonNegativeFloat,
}


def check_tagger_settings(**config: Any) -> None:
    """Raise a ConfigError for any value that is not allowed, as in `data={"folds": 1}`."""
    check_settings(config, ALLOWED_TYPES)
