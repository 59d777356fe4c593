"""The allowed values of the tagger's settings. A part's own are in its class's annotations."""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, MinLen

from padless.system.validation import Count, Fraction, Number, Seed, Whole, check_settings

TYPES: dict[str, Any] = {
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
    check_settings(config, TYPES)
