"""Turning a run's config into the constructor arguments of `TaggingData` and `TaggingModule`."""

from typing import Any

from padless.errors import ConfigError
from padless.model.build import model_config
from padless.shell.config.compose import unknown_key
from padless.shell.config.resolve import Config
from padless.system.instantiate import accepts_argument, arguments_of, build, resolve_target
from padless.system.notices import log
from padless.tagging.corpus.download import fetch
from padless.tagging.corpus.splits import SPLITS
from padless.tagging.run.config import DEFAULT_TARGETS, KNOWN_KEYS, LOADING_KEYS, read_options


def data_arguments(config: Config) -> dict[str, Any]:
    """Return the arguments of `TaggingData`, except those that build the vocabulary.

    The vocabulary's arguments depend on whether the run is new, fine-tuned or resumed (`RunInit`).
    """
    data = config["data"]
    return {
        **split_paths(data),
        **{f"{split}_tags": data.get(f"{split}_tags") for split in SPLITS},
        **read_options(data),
        **{key: data[key] for key in LOADING_KEYS if key in data},
        "strategy": build("strategy", config["strategy"]),
        "batching": build("batching", {**config["batching"], "_partial_": True}),
        "seed": config["seed"],
    }


def module_arguments(config: Config) -> dict[str, Any]:
    """Return the keyword arguments of `TaggingModule.for_data`."""
    return {
        **model_config(config["model"]),
        **{key: config.get(key) for key in ("optimizer", "scheduler", "metrics", "seed")},
        "lazy_adam": config.get("lazy_adam", "auto"),
    }


def split_paths(data: Config) -> dict[str, Any]:
    """Return each split's files by split name. A named corpus is downloaded if necessary."""
    user_paths = {split: data[split] for split in SPLITS if data[split] is not None}
    if data["corpus"] is None:
        # A subclass of `TaggingData` needs no path, as it may find its sentences by itself.
        is_built_in = data.get("_target_", DEFAULT_TARGETS["data"]) == DEFAULT_TARGETS["data"]
        if "train" not in user_paths and is_built_in:
            raise ConfigError("data=files needs data.train=FILE")
        return user_paths
    if "train" in user_paths:
        name = data["corpus"]["name"]
        raise ConfigError(
            f"data.train was given, but the data is {name}. Add data=files to train on your files."
        )
    corpus_paths = fetch(data["corpus"])
    if data.get("folds"):
        unused_test = corpus_paths.pop("test", None)
        if unused_test:
            log.warning(
                "with data.folds, the held-out fold is scored, and not the test split of %s",
                data["corpus"]["name"],
            )
    return corpus_paths | user_paths


def vocabulary_settings(config: Config) -> dict[str, Any]:
    """Return the arguments of `TaggingData` that build the vocabulary, except `vectors`.

    `vectors` is left out because a model that is being fine-tuned already has its own.
    """
    keys = ("min_count", "spelling_features", "gazetteers")
    return {
        "scheme": config["data"]["scheme"],
        "transformer": config.get("transformer"),
        **{key: config["vocabulary"][key] for key in keys},
    }


def class_and_extra_arguments(config: Config, group: str) -> tuple[Any, dict[str, Any]]:
    """Return the class of the config group "model" or "data", and a subclass's extra arguments.

    Raise for a config key that neither the built-in class nor the subclass reads.
    """
    node = {"_target_": DEFAULT_TARGETS[group], **config[group]}
    target_class = resolve_target(group, node)
    base_class = resolve_target(group, {"_target_": DEFAULT_TARGETS[group]})
    known_keys = (*KNOWN_KEYS[group], "_target_")
    extra = {key: value for key, value in node.items() if key not in known_keys}
    for key in extra:
        is_accepted = accepts_argument(target_class, key) or (
            group == "model" and accepts_argument(target_class.for_data, key)
        )
        # The base class gets its arguments from other config keys: `seed`, and not `model.seed`.
        if not is_accepted or accepts_argument(base_class, key):
            raise unknown_key(f"{group}.{key}", [f"{group}.{name}" for name in KNOWN_KEYS[group]])
    _, keyword_arguments = arguments_of(group, extra)
    return target_class, keyword_arguments
