"""A config as the arguments of `TaggingData` and `TaggingModule`."""

from dataclasses import fields
from typing import Any

from padless.errors import ConfigError
from padless.model.build import model_config
from padless.shell.config.resolve import Config
from padless.system.notices import log
from padless.system.targets import build
from padless.tagging.corpus.download import fetch
from padless.tagging.corpus.splits import SPLITS
from padless.tagging.formats import ReadOptions


def data_arguments(config: Config) -> dict[str, Any]:
    """All but those that shape the vocabulary, which depend on where the run starts."""
    data = config["data"]
    return {
        **split_paths(data),
        **{f"{split}_tags": data.get(f"{split}_tags") for split in SPLITS},
        **read_options(data),
        **{key: data[key] for key in ("num_workers", "val_fraction", "split_seed")},
        **{key: data.get(key) for key in ("folds", "fold")},
        "strategy": build("strategy", config["strategy"]),
        "batching": build("batching", {**config["batching"], "_partial_": True}),
        "seed": config["seed"],
    }


def module_arguments(config: Config) -> dict[str, Any]:
    return {
        **model_config(config["model"]),
        **{key: config.get(key) for key in ("optimizer", "scheduler", "metrics", "seed")},
        "lazy_adam": config.get("lazy_adam", "auto"),
    }


def split_paths(data: Config) -> dict[str, Any]:
    """A named corpus is downloaded, if it isn't there yet."""
    own = {split: data[split] for split in SPLITS if data[split] is not None}
    if data["corpus"] is None:
        if "train" not in own:
            raise ConfigError("data=files needs data.train=FILE")
        return own
    if "train" in own:
        name = data["corpus"]["name"]
        raise ConfigError(f"data.train was given, but the data is {name}. Add data=files.")
    named = fetch(data["corpus"])
    if data.get("folds") and named.pop("test", None):
        log.warning("the fold is scored, and not the test split of %s", data["corpus"]["name"])
    return named | own


def read_options(data: Config) -> dict[str, Any]:
    names = [field.name for field in fields(ReadOptions)]
    options = {name: data[name] for name in names if data.get(name) is not None}
    try:
        ReadOptions(**options)
    except ConfigError as error:
        raise ConfigError(f"data.{error}") from error
    return options
