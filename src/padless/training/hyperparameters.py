"""Converts the arguments of `TaggingModule` to plain dicts, lists, strings and numbers.

A checkpoint that holds only plain data can be loaded with `weights_only=True`. Each part (encoder,
optimizer and so on) becomes a config node, as in its YAML file: a `_target_` and its arguments.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from omegaconf import OmegaConf

from padless.errors import ConfigError
from padless.model.build import model_config
from padless.system.conf_path import CONF
from padless.system.instantiate import PACKAGE, nodes_in, resolve_target
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.settings import check_tagger_settings

# The ways to specify a part: a YAML file's name, a dict of changes, or a class or function.
Part = str | Mapping[str, Any] | Callable[..., Any] | None

CONFIG_GROUPS = {  # Each part's folder in conf/, and the name of its default YAML file.
    "encoder": ("model/encoder", "lstm"),
    "head": ("model/head", "softmax"),
    "optimizer": ("optimizer", "adamw"),
    "scheduler": ("scheduler", "linear"),
}
# Without `trust_code`, a `_target_` must start with one of these prefixes. The parts of the network
# are checked separately, in model/build.py.
TRUSTED_PREFIXES = {
    "optimizer": ("torch.optim.",),
    "scheduler": ("torch.optim.lr_scheduler.", f"{PACKAGE}.training.schedules."),
    "metrics": ("torchmetrics.classification.", f"{PACKAGE}.tagging.scoring."),
}


def to_hyperparameters(arguments: Mapping[str, Any], trust_code: bool) -> dict[str, Any]:
    """Validate the arguments of `TaggingModule`, and return them as plain data with defaults."""
    vocabulary = arguments["vocabulary"]
    if not isinstance(vocabulary, Vocabulary):
        raise ConfigError(
            "the first argument of TaggingModule must be a Vocabulary. "
            "Did you mean TaggingModule.for_data(data)?"
        )
    settings: dict[str, Any] = {
        name: _config_node(name, arguments[name]) for name in ("embedder", *CONFIG_GROUPS)
    }
    if not isinstance(arguments["metrics"] or {}, Mapping):
        raise ConfigError(f"metrics must be a dict, not {arguments['metrics']!r}")
    settings["metrics"] = {
        name: _config_node(f"metrics.{name}", part)
        for name, part in (arguments["metrics"] or {}).items()
        if part is not None
    }
    settings["inputs"] = _inputs_node(arguments["inputs"], vocabulary)
    optimizer_lr = settings["optimizer"].pop("lr", None)
    settings |= {
        "lr": optimizer_lr if arguments["lr"] is None else arguments["lr"],
        "seed": torch.initial_seed() if arguments["seed"] is None else arguments["seed"],
        "reading": arguments["reading"] or {},
        "lazy_adam": arguments["lazy_adam"],
        "dropout": arguments["dropout"],
        "miss_cost": arguments["miss_cost"],
    }
    settings = {name: _to_plain_data(name, value) for name, value in settings.items()}
    check_tagger_settings(**settings, model=model_config(settings))
    if settings["lr"] is not None:
        check_tagger_settings(optimizer={"lr": settings["lr"]})
    if settings["miss_cost"] and not any(tagset.has_entities for tagset in vocabulary.tagsets):
        raise ConfigError(
            "model.miss_cost is for entities, and this data has plain tags that mark no entities. "
            "Set it to 0."
        )
    if not trust_code:
        for name, prefixes in TRUSTED_PREFIXES.items():
            _reject_untrusted_targets(name, settings[name], prefixes)
    return settings


def _inputs_node(part: Part, vocabulary: Vocabulary) -> dict[str, Any] | None:
    """Return the config of `model.inputs`, or None if there is no feature column or transformer.

    Raise if the config changes a setting for an input that the data doesn't have.
    """
    node = _config_node("inputs", part)
    defaults = _config_node("inputs", None)
    for key, value in node.items():
        if value == defaults.get(key):
            continue
        lacks_columns = key.startswith("column_") and not vocabulary.feature_columns
        lacks_transformer = key.startswith("transformer_") and not vocabulary.transformer
        if lacks_columns or lacks_transformer or not vocabulary.has_token_inputs:
            needed_key = (
                "transformer.model" if key.startswith("transformer_") else "data.feature_columns"
            )
            raise ConfigError(f"model.inputs.{key} has no effect without {needed_key}")
    return node if vocabulary.has_token_inputs else None


def _config_node(key: str, part: Part) -> dict[str, Any]:
    """Convert a part to a config node: `"crf"` -> `{"_target_": "padless.model.heads.CRF"}`."""
    if isinstance(part, partial):
        node = _config_node(key, part.func)
        if part.args:
            node["_args_"] = part.args
        return {**node, **part.keywords}
    # A lambda, a local class or an instance can't be imported by name. The qualified name of the
    # first two contains "<lambda>" or "<locals>".
    qualified_name = getattr(part, "__qualname__", None)  # An instance has none.
    if callable(part) and qualified_name and "<" not in qualified_name:
        target = f"{part.__module__}.{part.__qualname__}"
        if isinstance(part, type):
            return {"_target_": target}
        return {"_target_": target, "_partial_": True}
    if part is None and key == "scheduler":
        part = "constant"
    if not isinstance(part, str | Mapping | None):
        raise ConfigError(
            f"{key} must be a name, a dict, or a class or function from the top level of a file, "
            "so that a checkpoint can name it. To give a class arguments, use functools.partial."
        )
    overrides = {"_target_": part} if isinstance(part, str) else dict(part or {})
    # A `_target_` with a dot is an import path. Any other is the name of a YAML file.
    if "." in str(overrides.get("_target_")) or key.startswith("metrics."):
        return overrides
    yaml_name = overrides.pop("_target_", None)
    return _load_yaml(key, yaml_name) | overrides


def _load_yaml(key: str, name: str | None) -> Any:
    """Load the config of the part `key` from its YAML file in conf/. None means the default."""
    if key in ("embedder", "inputs") and name is None:
        return OmegaConf.to_container(getattr(OmegaConf.load(CONF / "model/cnn_lstm.yaml"), key))
    folder, default = CONFIG_GROUPS.get(key, (f"model/{key}", None))
    files = {path.stem: path for path in sorted((CONF / folder).glob("*.yaml"))}
    if str(name or default) not in files:
        choices = f" Choose from: {', '.join(files)}." if files else ""
        raise ConfigError(f"there is no {key}={name}.{choices}")
    return OmegaConf.to_container(OmegaConf.load(files[str(name or default)]), resolve=True)


def _to_plain_data(key: str, value: Any) -> Any:
    """Convert `value` to nested dicts, lists and Python scalars, or raise if that is impossible."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):  # This includes OmegaConf's DictConfig.
        return {name: _to_plain_data(key, item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_to_plain_data(key, item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if callable(value):  # such as the `lr_lambda` function of LambdaLR
        return _to_plain_data(key, {**_config_node(key, value), "_partial_": True})
    raise ConfigError(
        f"{key}: a checkpoint can hold plain values only (numbers, strings, lists and dicts), "
        f"not {value!r}"
    )


def _reject_untrusted_targets(key: str, value: Any, prefixes: tuple[str, ...]) -> None:
    """Raise unless each `_target_` is a class or a schedule function under one of `prefixes`."""
    for node in nodes_in(value):
        target = resolve_target(key, node, prefixes)
        if not (isinstance(target, type) or target.__module__.endswith(".schedules")):
            raise ConfigError(
                f"{key}: {node['_target_']} needs trust_code=true, because it is a function that "
                "loading could call. Pass that only if you trust whoever made the model."
            )
