"""Checking the types and ranges of settings from a config, a Python call or a saved file."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from padless.errors import ConfigError

MAX_INT64 = 2**63 - 1  # the largest integer that a tensor or an array can hold

# Types with a range, for annotating arguments. ge is >=, gt is >, le is <= and lt is <.
NonNegativeInt = Annotated[int, Interval(ge=0, le=MAX_INT64)]
PositiveInt = Annotated[int, Interval(gt=0, le=MAX_INT64)]
NonNegativeFloat = Annotated[float, Interval(ge=0)]
Fraction = Annotated[float, Interval(ge=0, lt=1)]
Seed = Annotated[int, Interval(ge=0, lt=2**64)]
CHECKED_ANNOTATIONS = (NonNegativeInt, PositiveInt, PositiveInt | None, NonNegativeFloat, Fraction)


def check_arguments(key: str, target: Any, arguments: Mapping[str, Any]) -> None:
    """Check each argument that the class or function annotates with a `CHECKED_ANNOTATIONS` type.

    `key` is the target's config key, for the error message.
    """
    function = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
    for name, annotation in getattr(function, "__annotations__", {}).items():
        if name in arguments and annotation in CHECKED_ANNOTATIONS:
            check(f"{key}.{name}", arguments[name], annotation)


def check_settings(config: Mapping[str, Any], types: Mapping[str, Any], prefix: str = "") -> None:
    """Check the values of a nested config against `types`, which maps dotted keys to types.

    A key that is missing from `config`, or from `types`, isn't checked.
    """
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key in types:
            check(key, value, types[key])
        if isinstance(value, Mapping):
            check_settings(value, types, f"{key}.")


def check(key: str, value: Any, allowed: Any) -> None:
    """Raise a `ConfigError` that names `key` unless `value` has the type `allowed`."""
    # Imported here, because pydantic is slow to import and tagging doesn't need it.
    import pydantic

    try:
        python_value = value.item() if isinstance(value, np.generic) else value
        _cached_adapter(pydantic.TypeAdapter, allowed).validate_python(python_value, strict=True)
    except pydantic.ValidationError as error:
        expected = error.errors()[0]["msg"].removeprefix("Input should be ")
        raise ConfigError(f"{key} must be {expected}, not {value!r}") from None


def choose_option(key: str, options: Mapping[str, Any], name: str) -> Any:
    """Return `options[name]`, or raise a `ConfigError` that lists the valid names."""
    check(key, name, Literal[tuple(options)])
    return options[name]


@cache
def _cached_adapter(adapter_class: Any, allowed: Any) -> Any:
    """Return pydantic's validator for a type, which is built only once."""
    return adapter_class(allowed)


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a nested config as one dict with dotted keys: `{"a": {"b": 1}}` -> `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
