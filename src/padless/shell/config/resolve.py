"""Resolving Hydra's config into plain dicts, validating its common keys, and editing the result."""

import copy
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Interval
from omegaconf import DictConfig, OmegaConf

from padless.errors import ConfigError
from padless.shell.config.compose import UNSUPPORTED_KEYS, readable_hydra_errors, unknown_key
from padless.shell.config.overrides import key_of
from padless.system.validation import (
    MAX_INT64,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    Seed,
    check_settings,
)

Config = dict[str, Any]
Limit = Annotated[int, Interval(ge=-1, le=MAX_INT64)]  # -1 means no limit.

DEFAULT_MONITOR = {"metric": "val/score", "mode": "max"}
# The allowed type and range of the config keys that every run has.
KEY_TYPES: dict[str, Any] = {
    "seed": Seed,
    "keep": Literal["best", "last"],
    "checkpoint_minutes": NonNegativeFloat,
    "monitor": dict,
    "monitor.metric": str,
    "monitor.mode": Literal["min", "max"],
    "callbacks.early_stopping.patience": NonNegativeInt,
    "trainer.num_nodes": PositiveInt,
    "trainer.min_epochs": NonNegativeInt | None,
    "trainer.max_epochs": Limit | None,
    "trainer.min_steps": NonNegativeInt | None,
    "trainer.max_steps": Limit,
    "trainer.accumulate_grad_batches": PositiveInt,
    "trainer.gradient_clip_val": NonNegativeFloat | None,
    "trainer.limit_train_batches": NonNegativeFloat | None,
    "trainer.limit_val_batches": NonNegativeFloat | None,
    "trainer.limit_test_batches": NonNegativeFloat | None,
    "trainer.overfit_batches": NonNegativeFloat,
    "trainer.check_val_every_n_epoch": PositiveInt | None,
    "trainer.log_every_n_steps": PositiveInt,
    "trainer.enable_progress_bar": bool,
}


def resolve(composed: DictConfig) -> Config:
    """Return the config as plain dicts, with `${...}` resolved and the common keys validated."""
    with readable_hydra_errors():
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    # The config may be a run's config.yaml from an older release, which lacks these two keys.
    config.setdefault("monitor", dict(DEFAULT_MONITOR))
    config.setdefault("keep", "best")
    check_settings(config, KEY_TYPES)
    for key in UNSUPPORTED_KEYS:
        if config.get(key) is not None:
            raise unknown_key(key, [])
    if extra_keys := config["monitor"].keys() - {"metric", "mode"}:
        raise unknown_key(f"monitor.{extra_keys.pop()}", ["monitor.metric", "monitor.mode"])
    metric = config["monitor"]["metric"]
    mode = config["monitor"]["mode"]
    if metric.split("/")[-1] == "loss" and mode == "max":
        raise ConfigError(
            f"monitor.mode=max would keep the weights with the highest {metric}. "
            "Add monitor.mode=min."
        )
    return config


def absolute(value: Any) -> str:
    """Return a config value as an absolute path, with `~` expanded."""
    return str(Path(str(value)).expanduser().absolute())


def assign(config: Config, key: str, value: Any) -> None:
    """Set a dotted key in a nested config, and create any missing parent dicts."""
    *groups, name = key.split(".")
    for group in groups:
        config = config.setdefault(group, {})
    config[name] = value


def copy_overridden_keys(saved: Config, composed: Config, overrides: list[str]) -> Config:
    """Return a copy of `saved` in which each key that `overrides` names is taken from `composed`.

    An override may be a bare key or a group. A key that `composed` doesn't have is removed.
    """
    merged = copy.deepcopy(saved)
    for override in overrides:
        *groups, name = re.split("[./]", key_of(override))
        source = composed
        target = merged
        for group in groups:
            source = source.get(group, {})
            target = target.setdefault(group, {})
        if name in source:
            target[name] = source[name]
        else:
            target.pop(name, None)
    return merged


def group_entries(config: Config, group: str) -> dict[str, Config]:
    """Return the non-null entries of a group such as `callbacks`, keyed like `callbacks.swa`."""
    return {f"{group}.{name}": node for name, node in (config.get(group) or {}).items() if node}
