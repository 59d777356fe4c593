"""Command-line overrides, made fit for Hydra's grammar."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

# Each is a path or a list of them.
SPLIT_KEYS = tuple(
    f"data.{split}{tags}" for tags in ("", "_tags") for split in ("train", "val", "test")
)
INPUTS = (*SPLIT_KEYS, "init_from", "resume")
INPUT_LISTS = ("vocabulary.gazetteers", "vectors.file", "vectors.model")
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
OPEN = ("trainer.", "optimizer.groups.", "metrics.")  # These take keys that conf/ doesn't list.
TARGETS = ("model._target_", "data._target_")
COLUMN_LISTS = ("data.tag_column", "data.feature_columns")
TEXTS = (*COLUMN_LISTS, "data.token_column", "data.sentence_column", "data.separator")
MODELS = ("vectors.model", "transformer.model")  # each a path, or else a name


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags, such as `-m`, and the overrides, in whatever order they came."""
    overrides = [a for a in arguments if a.startswith("~") or ("=" in a and a[0] != "-")]
    return [a for a in arguments if a not in overrides], overrides


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quote_override(override: str, sweeping: bool = False) -> str:
    key, equals, value = override.partition("=")
    name = key_of(override)
    if key.startswith(OPEN) or (name in TARGETS and key[0] != "~"):
        key = f"++{name}"
    if name in (*INPUTS, *INPUT_LISTS, *MODELS, *FOLDERS, *TEXTS):
        value = _as_text(name, value, sweeping)
    return key + equals + value


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def literal(path: str) -> str:
    """Quoted, and safe from interpolation too."""
    return quote(path.replace("${", "\\${"))


def _as_text(key: str, value: str, sweeping: bool) -> str:
    """Spaces, accents, commas and brackets in a path mean nothing, unless no such path exists."""
    if _exists(value) and key not in TEXTS:
        return literal(value)
    if key in SPLIT_KEYS and re.fullmatch(r"true|false|[\d.,]+|{.*}", value, re.IGNORECASE):
        return value  # A DataModule of your own may mean a number by `data.train`.
    if value in ("", "null", "[]") or (value[0] in "'\"" and value[-1] == value[0]):
        return value
    if sweeping and key in COLUMN_LISTS and len(items := re.split(r",(?![^[]*])", value)) > 1:
        return ",".join(_as_text(key, item, False) for item in items)  # upos,[upos,xpos]
    if key in (*INPUT_LISTS, *SPLIT_KEYS, *COLUMN_LISTS) and value[0] + value[-1] == "[]":
        items = value[1:-1].split(",")
        return f"[{','.join(_as_text(key, item.strip(), False) for item in items)}]"
    if sweeping and key not in FOLDERS and "," in value.strip(","):
        return ",".join(_as_text(key, item, False) for item in value.split(","))
    return quote(value)


def _exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):
        return False
