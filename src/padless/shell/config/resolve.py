"""A composed config becomes plain data, with absolute paths and checked values."""

import copy
import re
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from padless.errors import ConfigError
from padless.shell.config.compose import ELSEWHERE, plain_hydra_errors, unknown_key
from padless.shell.config.overrides import INPUT_LISTS, INPUTS, MODELS, SPLIT_KEYS, key_of
from padless.system.settings import check_settings, flatten

Config = dict[str, Any]


def resolve(composed: DictConfig) -> Config:
    with plain_hydra_errors():
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    check_settings(config)
    for group in ("transformer", "vectors"):
        if not isinstance(value := config.get(group, {}), dict):
            meant = f"{group}.model={value or 'null'}"
            raise ConfigError(f"{group} has several keys. Did you mean {meant}?")
    if misplaced := [key for key in ELSEWHERE if config.get(key) is not None]:
        raise unknown_key(misplaced[0], [])

    # Absolute, so that a run can be resumed from any folder.
    values = flatten(config)
    for key in INPUTS:
        if key in SPLIT_KEYS and isinstance(values.get(key), list):
            assign(config, key, [_absolute(path) for path in values[key]])
        elif values.get(key) is not None:
            assign(config, key, _absolute(values[key]))
    for key in INPUT_LISTS:
        items = values[key] if isinstance(values[key], list) else filter(None, [values[key]])
        assign(config, key, [_absolute(item, key in MODELS) for item in items])
    if values.get("transformer.model"):
        assign(config, "transformer.model", _absolute(values["transformer.model"], True))
    return config


def _absolute(value: Any, may_be_name: bool = False) -> str:
    path = Path(str(value)).expanduser()
    return str(value) if may_be_name and not path.exists() else str(path.absolute())


def assign(config: Config, key: str, value: Any) -> None:
    *groups, last = key.split(".")
    for group in groups:
        config = config.setdefault(group, {})
    config[last] = value


def carry_over(saved: Config, composed: Config, overrides: list[str]) -> Config:
    """`saved`, with the keys and groups that `overrides` name taken from `composed`."""
    merged = copy.deepcopy(saved)
    for override in overrides:
        *groups, last = re.split("[./]", key_of(override))
        source, target = composed, merged
        for group in groups:
            source, target = source.get(group, {}), target.setdefault(group, {})
        if last in source:
            target[last] = source[last]
        else:
            target.pop(last, None)
    return merged


def entries(config: Config, group: str) -> dict[str, Config]:
    """Those of a group such as `callbacks` that aren't null, by their full keys."""
    return {f"{group}.{name}": node for name, node in (config.get(group) or {}).items() if node}
