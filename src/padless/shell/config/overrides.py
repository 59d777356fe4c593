"""Splitting and quoting `key=value` overrides, so that Hydra's parser accepts what users type."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

# Config keys whose value is a path, or a list of paths.
SPLIT_KEYS = tuple(
    f"data.{split}{suffix}" for suffix in ("", "_tags") for split in ("train", "val", "test")
)
PATH_LIST_KEYS = ("vocabulary.gazetteers", "vectors.file", "vectors.model")
# Config keys whose value is a single path.
RUN_PATH_KEYS = ("init_from", "resume")
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
# Config keys whose value is the path or the name of a pretrained model.
PRETRAINED_MODEL_KEYS = ("vectors.model", "transformer.model")
# Config keys whose value is a column's name, or a list of columns.
COLUMN_LIST_KEYS = ("data.tag_column", "data.feature_columns")
# Config keys whose value is text that is never a path.
TEXT_KEYS = (*COLUMN_LIST_KEYS, "data.token_column", "data.sentence_column", "data.separator")
QUOTED_KEYS = (
    *SPLIT_KEYS,
    *PATH_LIST_KEYS,
    *RUN_PATH_KEYS,
    *FOLDER_KEYS,
    *PRETRAINED_MODEL_KEYS,
    *TEXT_KEYS,
)

# These may be set even if conf/ doesn't list them, without the `+` that Hydra would ask for.
ADDABLE_PREFIXES = ("trainer.", "optimizer.groups.", "metrics.")
TARGET_KEYS = ("model._target_", "data._target_")


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separate command-line arguments into Hydra's flags, such as `-m`, and the overrides."""
    flags = []
    overrides = []
    for argument in arguments:
        if argument.startswith("~") or ("=" in argument and not argument.startswith("-")):
            overrides.append(argument)
        else:
            flags.append(argument)
    return flags, overrides


def key_of(override: str) -> str:
    """Return an override's key, without Hydra's prefixes: `+trainer.x=1` -> `trainer.x`."""
    return override.partition("=")[0].lstrip("+~")


def quote_override(override: str, sweeping: bool = False) -> str:
    """Return the override with a path or text value quoted, and with `++` on an addable key.

    With `sweeping`, commas in the value separate the alternatives of a sweep.
    """
    key, equals, value = override.partition("=")
    name = key_of(override)
    if key.startswith(ADDABLE_PREFIXES) or (name in TARGET_KEYS and key[0] != "~"):
        key = f"++{name}"  # For Hydra, `++` overrides a key, or adds the key if it is missing.
    if name in QUOTED_KEYS:
        value = _quote_value(name, value, sweeping)
    return key + equals + value


def quote(text: str) -> str:
    """Return the text in single quotes, escaped for Hydra's override grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(path: str) -> str:
    """Return the path quoted, with `${` escaped so that OmegaConf doesn't interpolate it."""
    return quote(path.replace("${", "\\${"))


def _quote_value(key: str, value: str, sweeping: bool) -> str:
    """Quote a value so that Hydra accepts the spaces, accents, commas and brackets in it.

    An existing path is always quoted whole. Otherwise, brackets make a list and commas a sweep.
    """
    if _path_exists(value) and key not in TEXT_KEYS:
        return literal(value)
    if key in SPLIT_KEYS and re.fullmatch(r"true|false|[\d.,]+|{.*}", value, re.IGNORECASE):
        return value  # For a user's own DataModule, `data.train` may be a bool, number or dict.
    if value in ("", "null", "[]") or (value[0] in "'\"" and value[-1] == value[0]):
        return value
    if sweeping and key in COLUMN_LIST_KEYS:
        # Split at the commas outside brackets: `upos,[upos,xpos]` has two alternatives.
        alternatives = re.split(r",(?![^[]*])", value)
        if len(alternatives) > 1:
            return ",".join(_quote_value(key, item, sweeping=False) for item in alternatives)
    is_list = value.startswith("[") and value.endswith("]")
    if is_list and key in (*PATH_LIST_KEYS, *SPLIT_KEYS, *COLUMN_LIST_KEYS):
        items = [_quote_value(key, item.strip(), sweeping=False) for item in value[1:-1].split(",")]
        return f"[{','.join(items)}]"
    if sweeping and key not in FOLDER_KEYS and "," in value.strip(","):
        return ",".join(_quote_value(key, item, sweeping=False) for item in value.split(","))
    return quote(value)


def _path_exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # The name is too long, or `~name` is an unknown user.
        return False
