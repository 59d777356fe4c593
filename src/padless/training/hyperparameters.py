"""A module's settings as plain data, so that its checkpoints load with `weights_only=True`.

Each part becomes what its YAML file would hold: a `_target_`, and that class's arguments.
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

Part = str | Mapping[str, Any] | Callable[..., Any] | None

GROUPS = {  # each part's folder in conf/, and its default
    "encoder": ("model/encoder", "lstm"),
    "head": ("model/head", "softmax"),
    "optimizer": ("optimizer", "adamw"),
    "scheduler": ("scheduler", "linear"),
}
HOMES = {  # all that a stranger's checkpoint may name; the network has its own guard
    "optimizer": ("torch.optim.",),
    "scheduler": ("torch.optim.lr_scheduler.", f"{PACKAGE}.training.schedules."),
    "metrics": ("torchmetrics.classification.", f"{PACKAGE}.tagging.scoring."),
}


def to_hyperparameters(given: Mapping[str, Any], trust_code: bool) -> dict[str, Any]:
    """`given` holds the arguments of `TaggingModule`. Names and defaults are spelled out."""
    if not isinstance(given["vocabulary"], Vocabulary):
        raise ConfigError("expected a Vocabulary. Did you mean TaggingModule.for_data(data)?")
    settings: dict[str, Any] = {name: _node(name, given[name]) for name in ("embedder", *GROUPS)}
    settings["metrics"] = {
        name: _node(f"metrics.{name}", part)
        for name, part in (given["metrics"] or {}).items()
        if part is not None
    }
    settings["inputs"] = _inputs(given["inputs"], given["vocabulary"])
    own_rate = settings["optimizer"].pop("lr", None)
    settings |= {
        "lr": own_rate if given["lr"] is None else given["lr"],
        "seed": torch.initial_seed() if given["seed"] is None else given["seed"],
        "reading": given["reading"] or {},
        "lazy_adam": given["lazy_adam"],
        "dropout": given["dropout"],
        "miss_cost": given["miss_cost"],
    }
    settings = {name: _plain(name, value) for name, value in settings.items()}
    check_tagger_settings(**settings, model=model_config(settings))
    if settings["lr"] is not None:
        check_tagger_settings(optimizer={"lr": settings["lr"]})
    if settings["miss_cost"] and not any(t.has_entities for t in given["vocabulary"].tagsets):
        raise ConfigError("model.miss_cost is for entities, and this data has plain tags")
    for name, homes in {} if trust_code else HOMES.items():
        _refuse_foreign(name, settings[name], homes)
    return settings


def _inputs(part: Part, vocabulary: Vocabulary) -> dict[str, Any] | None:
    """None if the network has none. A size for an input that isn't there is refused."""
    node, usual = _node("inputs", part), _node("inputs", None)
    needs = {"column_": vocabulary.feature_columns, "transformer_": vocabulary.transformer}
    for key in (key for key, value in node.items() if value != usual.get(key)):
        is_idle = any(key.startswith(start) and not there for start, there in needs.items())
        if is_idle or not vocabulary.has_token_inputs:
            needed = (
                "transformer.model" if key.startswith("transformer_") else "data.feature_columns"
            )
            raise ConfigError(f"model.inputs.{key} has no effect without {needed}")
    return node if vocabulary.has_token_inputs else None


def _node(key: str, part: Part) -> dict[str, Any]:
    if isinstance(part, partial):
        return {
            **_node(key, part.func),
            **({"_args_": part.args} if part.args else {}),
            **part.keywords,
        }
    if callable(part) and "<" not in getattr(part, "__qualname__", "<an instance>"):
        name = f"{part.__module__}.{part.__qualname__}"
        return {"_target_": name, **({} if isinstance(part, type) else {"_partial_": True})}
    if part is None and key == "scheduler":
        part = "constant"
    if not isinstance(part, str | Mapping | None):
        raise ConfigError(
            f"{key} must be a name, a dict, or a class or function from the top level of a file, "
            "so that a checkpoint can name it. To give a class arguments, use functools.partial."
        )
    changes = {"_target_": part} if isinstance(part, str) else dict(part or {})
    if "." in str(changes.get("_target_")) or key.startswith("metrics."):
        return changes
    return _from_yaml(key, changes.pop("_target_", None)) | changes


def _from_yaml(key: str, option: str | None) -> Any:
    if key in ("embedder", "inputs") and option is None:
        return OmegaConf.to_container(getattr(OmegaConf.load(CONF / "model/cnn_lstm.yaml"), key))
    folder, default = GROUPS.get(key, (f"model/{key}", None))
    files = {path.stem: path for path in sorted((CONF / folder).glob("*.yaml"))}
    if (option or default) not in files:
        choices = f" Choose from: {', '.join(files)}." if files else ""
        raise ConfigError(f"there is no {key}={option}.{choices}")
    return OmegaConf.to_container(OmegaConf.load(files[str(option or default)]), resolve=True)


def _plain(key: str, value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):  # OmegaConf's too
        return {name: _plain(key, item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(key, item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if callable(value):  # such as LambdaLR's function
        return _plain(key, {**_node(key, value), "_partial_": True})
    raise ConfigError(f"{key}: a checkpoint can hold plain values only, not {value!r}")


def _refuse_foreign(key: str, value: Any, homes: tuple[str, ...]) -> None:
    for node in nodes_in(value):
        found = resolve_target(key, node, homes)
        if not (isinstance(found, type) or found.__module__.endswith(".schedules")):
            raise ConfigError(f"{key}: {node['_target_']} needs trust_code=true")
