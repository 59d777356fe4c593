"""The allowed type and range of each of the tagger's config keys.

The arguments of a network part, such as `hidden_size`, are not listed here. They are checked
against the type annotations of that part's class.
"""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, MinLen

from padless.system.validation import Count, Fraction, Number, Seed, Whole, check_settings

ALLOWED_TYPES: dict[str, Any] = {
    "seed": Seed,
    "lazy_adam": Literal["auto", True, False],
    "trust_code": bool,
    "metrics": dict | None,
    "optimizer.groups": dict | None,
    "optimizer.lr": Number,
    "optimizer.weight_decay": Number,
    "data.val_fraction": Fraction,
    "data.split_seed": Annotated[int, Ge(0)],
    "data.folds": Annotated[Whole, Ge(2)] | None,
    "data.fold": Whole | None,
    "data.num_workers": Whole,
    "vocabulary.min_count": Count,
    "vocabulary.spelling_features": bool,
    "vectors.max_words": Count | None,
    "transformer.model": Annotated[str, MinLen(1)] | None,
    "transformer.lr": Annotated[float, Gt(0)] | None,
    "transformer.layer_groups": Count | None,
    "batching.max_tokens": Count | None,
    "batching.max_sentences": Count | None,
    "model.dropout": Fraction,
    "model.miss_cost": Number,
}


def check_tagger_settings(**config: Any) -> None:
    """Raise a ConfigError for any value that is not allowed, as in `data={"folds": 1}`."""
    check_settings(config, ALLOWED_TYPES)
