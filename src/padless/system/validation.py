"""Checking the value of a setting, whether it comes from a config, from Python or from a file."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from padless.errors import ConfigError

LARGEST = 2**63 - 1  # what a tensor or an array can hold
Whole = Annotated[int, Interval(ge=0, le=LARGEST)]
Count = Annotated[int, Interval(gt=0, le=LARGEST)]
Number = Annotated[float, Interval(ge=0)]
Fraction = Annotated[float, Interval(ge=0, lt=1)]
Seed = Annotated[int, Interval(ge=0, lt=2**64)]


def check_arguments(key: str, target: Any, arguments: Mapping[str, Any]) -> None:
    """Check those arguments that the class or function annotates with one of the types above."""
    function = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
    for name, allowed in getattr(function, "__annotations__", {}).items():
        if name in arguments and allowed in (Whole, Count, Count | None, Number, Fraction):
            check(f"{key}.{name}", arguments[name], allowed)


def check_settings(config: Mapping[str, Any], types: Mapping[str, Any], prefix: str = "") -> None:
    """Check a whole or partial config. `types` has the allowed type of each dotted key."""
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key in types:
            check(key, value, types[key])
        if isinstance(value, Mapping):
            check_settings(value, types, f"{key}.")


def check(key: str, value: Any, allowed: Any) -> None:
    import pydantic  # It is slow to import, and tagging with a saved model doesn't need it.

    try:
        plain = value.item() if isinstance(value, np.generic) else value
        _adapter(pydantic.TypeAdapter, allowed).validate_python(plain, strict=True)
    except pydantic.ValidationError as error:
        wanted = error.errors()[0]["msg"].removeprefix("Input should be ")
        raise ConfigError(f"{key} must be {wanted}, not {value!r}") from None


def choose_option(key: str, options: Mapping[str, Any], name: str) -> Any:
    """Return `options[name]`, or refuse with a list of the options."""
    check(key, name, Literal[tuple(options)])
    return options[name]


@cache
def _adapter(adapter_class: Any, allowed: Any) -> Any:
    return adapter_class(allowed)


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}"""
    flat = {}
    for key, value in config.items():
        is_group = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": value})
    return flat
