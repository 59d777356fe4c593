"""A config as the arguments of `TaggingData` and `TaggingModule`."""

from typing import Any

from padless.errors import ConfigError
from padless.model.build import model_config
from padless.shell.config.compose import unknown_key
from padless.shell.config.resolve import Config
from padless.system.instantiate import accepts_argument, arguments_of, build, resolve_target
from padless.system.notices import log
from padless.tagging.corpus.download import fetch
from padless.tagging.corpus.splits import SPLITS
from padless.tagging.run.config import CUT_KEYS, KNOWN_KEYS, TARGETS, read_options


def data_arguments(config: Config) -> dict[str, Any]:
    """All but those that shape the vocabulary, which depend on where the run starts."""
    data = config["data"]
    return {
        **split_paths(data),
        **{f"{split}_tags": data.get(f"{split}_tags") for split in SPLITS},
        **read_options(data),
        **{key: data[key] for key in CUT_KEYS if key in data},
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
        # A subclass may find its sentences by itself.
        if "train" not in own and data.get("_target_", TARGETS["data"]) == TARGETS["data"]:
            raise ConfigError("data=files needs data.train=FILE")
        return own
    if "train" in own:
        name = data["corpus"]["name"]
        raise ConfigError(f"data.train was given, but the data is {name}. Add data=files.")
    named = fetch(data["corpus"])
    if data.get("folds") and named.pop("test", None):
        log.warning("the fold is scored, and not the test split of %s", data["corpus"]["name"])
    return named | own


def vocabulary_settings(config: Config) -> dict[str, Any]:
    """All but `vectors`, which a model that is being fine-tuned brings along."""
    keys = ("min_count", "spelling_features", "gazetteers")
    usual = {"scheme": config["data"]["scheme"], "transformer": config.get("transformer")}
    return usual | {key: config["vocabulary"][key] for key in keys}


def class_and_own_keys(config: Config, group: str) -> tuple[Any, dict[str, Any]]:
    """The class of `model` or `data`, and the arguments that only a subclass takes."""
    node = {"_target_": TARGETS[group], **config[group]}
    kind, base = (resolve_target(group, each) for each in (node, {"_target_": TARGETS[group]}))
    own = {key: value for key, value in node.items() if key not in (*KNOWN_KEYS[group], "_target_")}
    for key in own:
        is_taken = accepts_argument(kind, key) or (
            group == "model" and accepts_argument(kind.for_data, key)
        )
        if not is_taken or accepts_argument(
            base, key
        ):  # The base class gets those from other config keys.
            raise unknown_key(f"{group}.{key}", [f"{group}.{name}" for name in KNOWN_KEYS[group]])
    return kind, arguments_of(group, own)[1]
