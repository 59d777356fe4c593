"""The names of scores, as in `val/f1`."""

from padless.errors import ConfigError

RATES = ("accuracy", "precision", "recall", "f1")
BUILT_IN = ("loss", *RATES, "score")


def is_added(key: str) -> bool:
    """Is this a score that the `metrics` config has added?"""
    split, _, name = key.partition("/")
    return split in ("val", "test") and name not in BUILT_IN


def check_direction(key: str, monitor: object, mode: object) -> None:
    """Refuse to look for the highest loss, or for the lowest score."""
    split, _, name = str(monitor).partition("/")
    right = "min" if name == "loss" else "max"
    if split in ("train", "val") and name in BUILT_IN and mode != right:
        raise ConfigError(f"{key} would look for the worst {monitor}. Add {key}.mode={right}.")
