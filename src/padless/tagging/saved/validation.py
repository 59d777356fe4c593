"""Parsing and validating the JSON of a saved model, whether it is in a folder or a checkpoint.

Each function raises `ValueError` or `KeyError`, which its caller reports as a damaged file. The
checks don't use pydantic, because importing it would add 0.2 s to every `padless predict`.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from reprlib import repr as short_repr
from typing import TYPE_CHECKING, Any, NamedTuple

from padless.errors import ConfigError
from padless.system.validation import MAX_INT64
from padless.tagging.corpus.schemes import SCHEMES, SPELLINGS
from padless.tagging.corpus.vocabulary import OPTIONAL_TAGSET_FIELDS, Vocabulary
from padless.tagging.formats.options import READER_KEYS, ReadOptions
from padless.tagging.pretrained.vectors import (
    VECTOR_CLASSES,
    SubwordVectors,
    Vectors,
    check_tokenizer,
)

if TYPE_CHECKING:
    from padless.tagging.pretrained.transformer import Transformer


class Rule(NamedTuple):
    """What a JSON value must be: a description for the error message, and a test."""

    description: str
    accepts: Callable[[Any], bool]


def _list_of(description: str, item: Rule) -> Rule:
    return Rule(f"a list of {description}", lambda v: type(v) is list and all(map(item.accepts, v)))


def _one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda v: v in choices)


def _or_null(rule: Rule) -> Rule:
    return Rule(f"{rule.description} or null", lambda v: v is None or rule.accepts(v))


OBJECT = Rule("an object", lambda v: isinstance(v, Mapping))
STRING = Rule("a string", lambda v: type(v) is str)
NUMBER = Rule("a number", lambda v: type(v) in (int, float) and -math.inf < v < math.inf)
COUNT = Rule("a whole number from 0", lambda v: type(v) is int and 0 <= v <= MAX_INT64)
SIZE = Rule("a whole number from 1", lambda v: COUNT.accepts(v) and v > 0)
STRINGS = _list_of("strings", STRING)
NUMBERS = _list_of("numbers", NUMBER)
COUNTS = _list_of("whole numbers from 0", COUNT)
NAMES = Rule("a list of different strings", lambda v: STRINGS.accepts(v) and len({*v}) == len(v))
PAIR = Rule("a pair", lambda v: type(v) is list and len(v) == 2)
PAIRS = Rule(
    "a list of [name, value] pairs with different names",
    lambda v: _list_of("pairs", PAIR).accepts(v) and NAMES.accepts([name for name, _ in v]),
)

DESCRIPTION_RULES = {
    "format": SIZE,
    "vectors": _list_of(" or ".join(VECTOR_CLASSES), _one_of(*VECTOR_CLASSES)),
    "sources": STRINGS,
}
# The settings of each part are checked when the network is built, since the part's class has them.
NETWORK_RULES = {
    "dropout": Rule("a number from 0 to 1", lambda v: NUMBER.accepts(v) and 0 <= v <= 1),
    "miss_cost": NUMBER,
    "embedder": OBJECT,
    "encoder": OBJECT,
    "head": OBJECT,
    "inputs": _or_null(OBJECT),
}
VOCABULARY_RULES = {
    "words": STRINGS,
    "word_counts": Rule("a list of counts", lambda v: NUMBERS.accepts(v) and min([0, *v]) == 0),
    # A `Vocabulary` that was made in Python may have its characters in one string.
    "characters": Rule(STRINGS.description, lambda v: STRINGS.accepts(v) or STRING.accepts(v)),
    "features": STRINGS,
    "gazetteers": Rule(
        "an object with a list of strings for each word",
        lambda v: OBJECT.accepts(v) and all(map(STRINGS.accepts, v.values())),
    ),
    "columns": PAIRS,
    "feature_columns": PAIRS,
}
TAGSET_RULES = {
    "tags": Rule("a list of one or more different strings", lambda v: v and NAMES.accepts(v)),
    "scheme": _one_of(*SCHEMES),
    "separator": _one_of("-", "_"),
    "spelling": _one_of(*SPELLINGS),
    "outside": STRING,
}
TRANSFORMER_RULES = {
    "source": STRING,
    "revision": _or_null(STRING),
    "config": OBJECT,
    "tokenizer": OBJECT,
    "before": COUNTS,
    "after": COUNTS,
    "unknown": COUNT,
    "window": SIZE,
    "hidden_size": SIZE,
    "layer_groups": SIZE,
    "lr": _or_null(Rule("a number above 0", lambda v: NUMBER.accepts(v) and v > 0)),
    "was_tuned": Rule("true or false", lambda v: type(v) is bool),
    "mean": NUMBERS,
    "scale": NUMBERS,
}


def check_description(description: Any) -> None:
    """Check the content of model.json."""
    _check_object("the file", description, DESCRIPTION_RULES, optional=["sources"])
    check_settings(description["network"], description["reading"])


def check_settings(network: Any, reading: Any) -> None:
    """Check a model's network config, and the options that its training file was read with."""
    _check_object("network", network, NETWORK_RULES, optional=["inputs"])
    _check("reading", reading, OBJECT)
    try:
        # Other keys are ignored, as a later release may have more options.
        ReadOptions(**{key: reading[key] for key in READER_KEYS if key in reading})
    except ConfigError as error:
        raise ValueError(str(error)) from error


def parse_vocabulary(
    text: str | bytes, vectors: Sequence[Vectors], transformer: "Transformer | None"
) -> Vocabulary:
    """Return the vocabulary of a vocabulary.json, with these pretrained parts."""
    saved = json.loads(text)
    optional = ["columns", "feature_columns", *OPTIONAL_TAGSET_FIELDS]
    _check_object("the vocabulary", saved, VOCABULARY_RULES | TAGSET_RULES, optional)
    if len(saved["words"]) != len(saved["word_counts"]):
        raise ValueError("words and word_counts must have the same length")
    for name, tags in saved.get("columns", ()):
        _check_object(f"the column {name}", tags, TAGSET_RULES, optional)
    for name, values in saved.get("feature_columns", ()):
        _check(f"the feature column {name}", values, NAMES)
    vocabulary = Vocabulary.from_json(saved, vectors, transformer)
    if vocabulary.tags != vocabulary.tagsets[0]:
        raise ValueError("tags must be the same as those of the first column")
    return vocabulary


def parse_transformer(text: str | bytes) -> "Transformer":
    """Return the transformer of a transformer.json, without weights. See also its `check_runs`."""
    from padless.tagging.pretrained.transformer import Transformer  # This imports PyTorch.

    saved = json.loads(text)
    _check_object("the transformer", saved, TRANSFORMER_RULES)
    transformer = Transformer(**saved)
    if not len(transformer.mean) == len(transformer.scale) == transformer.width:
        raise ValueError("mean and scale must each have hidden_size x layer_groups numbers")
    return transformer


def parse_vectors(
    text: str | bytes, vector_class: type[Vectors], table: Any, source: str = ""
) -> Vectors:
    """Return a pretrained table, given its vectors-N.json: a list of words, or a tokenizer."""
    vectors = vector_class(table, json.loads(text), source)
    if isinstance(vectors, SubwordVectors):
        check_tokenizer(vectors.rows)
    elif not (STRINGS.accepts(vectors.index) and len(vectors.index) == len(table)):
        raise ValueError(f"it must list a word for each of the {len(table)} pretrained vectors")
    return vectors


def _check_object(
    name: str, content: Any, rules: Mapping[str, Rule], optional: Sequence[str] = ()
) -> None:
    """Raise unless `content` is an object with a valid value for each key that isn't `optional`."""
    _check(name, content, OBJECT)
    for key, rule in rules.items():
        if key in content or key not in optional:
            _check(key, content[key], rule)


def _check(name: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{name} must be {rule.description}, not {short_repr(value)}")
