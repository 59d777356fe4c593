"""A composed config becomes plain data, with absolute paths and checked values."""

import copy
import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from padless.config import CONF
from padless.config.overrides import INPUT_LISTS, INPUTS, key_of
from padless.errors import ConfigError, PadlessError
from padless.runs import escaped
from padless.schemes import SCHEMES

Config = dict[str, Any]


def _whole(least: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and value >= least


def _number(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0


# A key that ends in ? may also be null.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "a whole number above 0": (
        _whole(1),
        "batching.max_tokens? batching.max_sentences? strategy.length? vocabulary.min_count "
        "vectors.max_words? model.embedder.char_size model.embedder.char_width "
        "model.encoder.hidden_size model.encoder.num_layers trainer.num_nodes "
        "trainer.accumulate_grad_batches trainer.log_every_n_steps "
        "trainer.check_val_every_n_epoch?",
    ),
    "a whole number, 0 or more": (
        _whole(0),
        "seed data.split_seed data.num_workers model.embedder.word_size "
        "model.embedder.char_filters model.embedder.feature_size model.embedder.pretrained_size "
        "callbacks.early_stopping.patience trainer.min_epochs? trainer.min_steps?",
    ),
    "a whole number, or -1 for no limit": (_whole(-1), "trainer.max_epochs? trainer.max_steps"),
    "a number, 0 or more": (
        _number,
        "optimizer.lr optimizer.weight_decay model.embedder.word_dropout checkpoint_minutes "
        "trainer.gradient_clip_val? trainer.limit_train_batches? trainer.limit_val_batches? "
        "trainer.limit_test_batches? model.miss_cost",
    ),
    "a number from 0 to below 1": (
        lambda value: _number(value) and value < 1,
        "model.dropout model.encoder.dropout model.embedder.pretrained_dropout "
        "data.val_fraction scheduler.warmup",
    ),
    "true or false": (
        lambda value: type(value) is bool,
        "vocabulary.spelling_features trust_code trainer.enable_progress_bar",
    ),
    f"one of {', '.join(SCHEMES)}": (lambda value: value in SCHEMES, "data.scheme?"),
}


def resolve(composed: DictConfig) -> Config:
    config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    values = flatten(config)
    for wanted, (accepts, keys) in RULES.items():
        for rule in keys.split():
            key, may_be_null = rule.rstrip("?"), rule.endswith("?")
            if key in values and not (
                accepts(values[key]) or (may_be_null and values[key] is None)
            ):
                raise ConfigError(f"{key} must be {wanted}, not {values[key]!r}")

    # Absolute, so that a run can be resumed from any folder.
    for key in INPUTS:
        if values[key] is not None:
            assign(config, key, _absolute(values[key]))
    for key in INPUT_LISTS:
        items = values[key] if isinstance(values[key], list) else filter(None, [values[key]])
        may_be_name = key == "vectors.model"
        assign(config, key, [_absolute(item, may_be_name) for item in items])
    return config


def _absolute(value: Any, may_be_name: bool = False) -> str:
    path = Path(str(value)).expanduser()
    return str(value) if may_be_name and not path.exists() else str(path.absolute())


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        is_group = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": value})
    return flat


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


def build(config: Config, key: str, **arguments: Any) -> Any:
    """Instantiate the `_target_` under `key`. A failure is a mistake in that part of the config."""
    node: Any = config
    for part in key.split("."):
        node = node[part]
    with blaming(key):
        # In two steps, because Hydra would copy and wrap the arguments.
        make = instantiate({**escaped(node), "_partial_": True}, _convert_="all")
        return make if node.get("_partial_") else make(**arguments)


@contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except PadlessError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, HydraException) else None
        raise ConfigError(f"{key}: {cause or error}") from error


@contextmanager
def plain_hydra_errors() -> Iterator[None]:
    """Say what was wrong with a command line in our own terms."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/sweeper" or group == "hydra/launcher":
            extra = option.partition("_")[0]
            raise ConfigError(f'{group}={option} needs: pip install ".[{extra}]"') from error
        message = f"there is no {group}={option}. Choose from: {', '.join(error.options or [])}."
        if group == "strategy":
            message += " For several devices (DDP), set trainer.devices=2."
        raise ConfigError(message) from error
    except OverrideParseException as error:
        raise ConfigError(f"can't understand {error.override}: expected key=value") from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.search("Could not override '([^']+)'", str(error)):
            raise unknown_key(unknown[1], _known_keys()) from error
        lines = [line for line in str(error).splitlines() if line and not line.startswith("See ")]
        raise ConfigError(" ".join(lines) or str(error.__cause__)) from error


def unknown_key(key: str, known: list[str]) -> ConfigError:
    same_end = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
    close = [name for name in same_end + difflib.get_close_matches(key, known) if name != key]
    if key in known:
        return ConfigError(f"{key} doesn't apply to the {key.partition('.')[0]} that is chosen")
    return ConfigError(f"unknown key {key}." + (f" Did you mean {close[0]}?" if close else ""))


def _known_keys() -> list[str]:
    keys = set()
    for path in CONF.rglob("*.yaml"):
        group = path.parent.relative_to(CONF).parts
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        is_global = path.read_text().startswith("# @package _global_")
        keys |= {"/".join(group), *flatten(content, "" if is_global else ".".join([*group, ""]))}
    return sorted(keys)
