"""A composed config becomes plain data, with checked values."""

import copy
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Interval
from omegaconf import DictConfig, OmegaConf

from padless.errors import ConfigError
from padless.shell.config.compose import ELSEWHERE, readable_hydra_errors, unknown_key
from padless.shell.config.overrides import key_of
from padless.system.validation import LARGEST, Count, Number, Seed, Whole, check_settings

Config = dict[str, Any]
Limit = Annotated[int, Interval(ge=-1, le=LARGEST)]  # -1 is no limit.

MONITOR = {"metric": "val/score", "mode": "max"}
TYPES: dict[str, Any] = {
    "seed": Seed,
    "keep": Literal["best", "last"],
    "checkpoint_minutes": Number,
    "monitor": dict,
    "monitor.metric": str,
    "monitor.mode": Literal["min", "max"],
    "callbacks.early_stopping.patience": Whole,
    "trainer.num_nodes": Count,
    "trainer.min_epochs": Whole | None,
    "trainer.max_epochs": Limit | None,
    "trainer.min_steps": Whole | None,
    "trainer.max_steps": Limit,
    "trainer.accumulate_grad_batches": Count,
    "trainer.gradient_clip_val": Number | None,
    "trainer.limit_train_batches": Number | None,
    "trainer.limit_val_batches": Number | None,
    "trainer.limit_test_batches": Number | None,
    "trainer.overfit_batches": Number,
    "trainer.check_val_every_n_epoch": Count | None,
    "trainer.log_every_n_steps": Count,
    "trainer.enable_progress_bar": bool,
}


def resolve(composed: DictConfig) -> Config:
    with readable_hydra_errors():
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    # A run's config.yaml can be the whole config, and an older one lacks these keys.
    config.setdefault("monitor", dict(MONITOR))
    config.setdefault("keep", "best")
    check_settings(config, TYPES)
    if misplaced := [key for key in ELSEWHERE if config.get(key) is not None]:
        raise unknown_key(misplaced[0], [])
    if extra := config["monitor"].keys() - {"metric", "mode"}:
        raise unknown_key(f"monitor.{extra.pop()}", ["monitor.metric", "monitor.mode"])
    metric, mode = config["monitor"]["metric"], config["monitor"]["mode"]
    if metric.split("/")[-1] == "loss" and mode == "max":
        raise ConfigError(f"this would keep the highest {metric}. Add monitor.mode=min.")
    return config


def absolute(value: Any) -> str:
    return str(Path(str(value)).expanduser().absolute())


def assign(config: Config, key: str, value: Any) -> None:
    *groups, last = key.split(".")
    for group in groups:
        config = config.setdefault(group, {})
    config[last] = value


def copy_overridden_keys(saved: Config, composed: Config, overrides: list[str]) -> Config:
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


def group_entries(config: Config, group: str) -> dict[str, Config]:
    """Those of a group such as `callbacks` that aren't null, by their full keys."""
    return {f"{group}.{name}": node for name, node in (config.get(group) or {}).items() if node}
