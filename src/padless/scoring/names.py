"""The names of scores, as in `val/f1`."""

RATES = ("accuracy", "precision", "recall", "f1")
BUILT_IN = ("loss", *RATES, "score")


def is_added(key: str) -> bool:
    """Is this a score that the `metrics` config has added?"""
    split, _, name = key.partition("/")
    return split in ("val", "test") and name not in BUILT_IN
