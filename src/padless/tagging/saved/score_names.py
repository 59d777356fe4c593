"""The names of scores, as in `val/f1`. With several tag columns, there is `val/xpos/f1` too."""

from collections.abc import Collection

from padless.errors import ConfigError

RATES = ("accuracy", "precision", "recall", "f1")
BUILT_IN = ("loss", *RATES, "score")


def is_custom_metric(key: str) -> bool:
    """Is this a score that the `metrics` config has added?"""
    split, _, name = parse_score_name(key)
    return split in ("val", "test") and name not in BUILT_IN


def parse_score_name(key: str) -> tuple[str, str, str]:
    """The split, the tag column if it is named, and the score."""
    split, _, rest = key.partition("/")
    column, _, name = rest.rpartition("/")
    return split, column, name


def shown_scores(keys: Collection[str]) -> list[str]:
    """The rates and the added scores. If columns are named, the first one's aren't given twice."""
    rates = [key for key in keys if parse_score_name(key)[2] in RATES]
    named = [key for key in rates if parse_score_name(key)[1]]
    return [key for key in keys if key in (named or rates) or is_custom_metric(key)]


def check_direction(key: str, monitor: object, mode: object) -> None:
    """Refuse to look for the highest loss, or for the lowest score."""
    split, _, name = parse_score_name(str(monitor))
    right = "min" if name == "loss" else "max"
    if split in ("train", "val") and name in BUILT_IN and mode != right:
        raise ConfigError(f"{key} would look for the worst {monitor}. Add {key}.mode={right}.")
