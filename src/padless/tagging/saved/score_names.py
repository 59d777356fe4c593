"""Parsing the names of logged scores: `val/f1`, or `val/xpos/f1` with several tag columns."""

from collections.abc import Collection

from padless.errors import ConfigError

RATES = ("accuracy", "precision", "recall", "f1")  # The scores that are shown as percentages.
BUILT_IN = ("loss", *RATES, "score")  # `score` is F1 for entities, and otherwise accuracy.


def is_custom_metric(key: str) -> bool:
    """Return True for a validation or test score that the user added with the `metrics` config."""
    split, _, name = parse_score_name(key)
    return split in ("val", "test") and name not in BUILT_IN


def parse_score_name(key: str) -> tuple[str, str, str]:
    """Split `val/xpos/f1` into `("val", "xpos", "f1")`, and `val/f1` into `("val", "", "f1")`."""
    split, _, rest = key.partition("/")
    column, _, name = rest.rpartition("/")
    return split, column, name


def shown_scores(keys: Collection[str]) -> list[str]:
    """Return the keys that reports show: those of `RATES`, and the custom metrics.

    With several tag columns, `val/f1` repeats the first column's `val/upos/f1`, so it is left out.
    """
    rates = [key for key in keys if parse_score_name(key)[2] in RATES]
    per_column_rates = [key for key in rates if parse_score_name(key)[1]]
    shown_rates = per_column_rates or rates
    return [key for key in keys if key in shown_rates or is_custom_metric(key)]


def check_direction(key: str, monitor: object, mode: object) -> None:
    """Raise if the config entry `key` would maximise a loss, or minimise a score such as F1."""
    split, _, name = parse_score_name(str(monitor))
    correct_mode = "min" if name == "loss" else "max"
    if split in ("train", "val") and name in BUILT_IN and mode != correct_mode:
        raise ConfigError(
            f"{key} would look for the worst {monitor}. Add {key}.mode={correct_mode}."
        )
