"""The tagger's config keys: which exist, how they are checked, and which a resume can't change."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config.key_usage import overlaps, user_set_keys
from padless.shell.config.overrides import (
    PATH_LIST_KEYS,
    PRETRAINED_MODEL_KEYS,
    SPLIT_KEYS,
    key_of,
    literal,
)
from padless.shell.config.resolve import (
    DEFAULT_MONITOR,
    Config,
    absolute,
    assign,
    copy_overridden_keys,
    group_entries,
)
from padless.shell.config.task_config import TaskConfig
from padless.shell.run_folder import RunFolder
from padless.system.instantiate import accepts_argument, nodes_in, resolve_target
from padless.system.notices import log
from padless.system.validation import flatten
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.in_memory import SAVED_SENTENCES_SUFFIX, as_json_records
from padless.tagging.formats.options import READER_KEYS
from padless.tagging.saved.score_names import check_direction, is_custom_metric, parse_score_name
from padless.tagging.settings import check_tagger_settings

# The keys under `data` that `TaggingData` takes unchanged, besides paths and reader options.
LOADING_KEYS = ("num_workers", "val_fraction", "split_seed", "folds", "fold", "entity_swaps")
# The keys that the built-in classes read under `data` and `model`. A subclass may take more.
KNOWN_KEYS = {
    "data": (
        *(key.partition(".")[2] for key in SPLIT_KEYS),
        *READER_KEYS,
        *LOADING_KEYS,
        "corpus",
        "scheme",
    ),
    "model": ("dropout", "miss_cost", "embedder", "encoder", "head", "inputs"),
}
DEFAULT_TARGETS = {"data": "padless.TaggingData", "model": "padless.TaggingModule"}
SAVED_RECORDS_SUFFIX = ".records.jsonl"  # for a run's copy of the dicts or the table of a split
# The metrics that `padless report` always compares, with their column headings.
HEADINGS = {
    "val/score": "val score",
    "test/score": "test score",
    "train/tokens_per_second": "tokens/s",
    "train/padding_share": "padding",
}


class TaggingDataTaskConfig(TaskConfig):
    """The config rules of a run that uses `TaggingData` with a LightningModule of your own."""

    task_class = "padless.tagging.run.task:TaggingDataTask"
    keys: tuple[str, ...] = ("strategy", "batching", "vocabulary", "vectors", "transformer")

    def check(self, config: Config, referenced_keys: list[str]) -> None:
        """Raise for invalid values, and make the input paths absolute, in place.

        `referenced_keys` are the config keys that other keys interpolate, as in `${a.b}`.
        """
        check_tagger_settings(**config)
        # Drop the keys that exist only to be interpolated, such as `data.root` in
        # `train: ${data.root}/a.tsv`. The built-in classes would reject them as unknown.
        for group, known_keys in KNOWN_KEYS.items():
            if config[group].get("_target_", DEFAULT_TARGETS[group]) == DEFAULT_TARGETS[group]:
                for key in config[group].keys() - {*known_keys, "_target_"}:
                    if overlaps(f"{group}.{key}", referenced_keys):
                        del config[group][key]
        for group in ("transformer", "vectors"):
            value = config.get(group, {})
            if not isinstance(value, dict):
                raise ConfigError(
                    f"{group} has several keys, and can't be set to one value. "
                    f"Did you mean {group}.model={value or 'null'}?"
                )
        _make_paths_absolute(config)

    def begin(self, config: Config, settings: DictConfig) -> None:
        """Warn if the user's own model is about to train on the default sample data."""
        if not user_set_keys(settings, "data"):
            log.warning(
                "no data was chosen, so your model gets the tagger's sample data. "
                "For other data, add data=NAME"
            )

    def resume(self, config: Config, run: RunFolder) -> None:
        """Point the splits that are stored in the run folder at that folder's current location."""
        for split in ("train", "val", "test"):
            for suffix in (SAVED_SENTENCES_SUFFIX, SAVED_RECORDS_SUFFIX):
                path = _stored_split_path(run, split, suffix)
                if path.exists() and Path(str(config["data"][split])).name == path.name:
                    config["data"][split] = str(path)

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        """Return the config keys that a resumed run can't change, grouped by the reason why."""
        return {
            "the saved weights and vocabulary depend on it": (
                "vocabulary",
                "vectors",
                "transformer",
                "init_from",
                "data.scheme",
                "data.feature_columns",
            ),
            "the order of the batches depends on it": ("batching",),
            "the run's sentences depend on it": (
                "data.folds",
                "data.fold",
                "data.ignore_tag",
                "data.entity_swaps",
            ),
        }

    def use_splits(self, splits: dict[str, Any], config: Config, run: RunFolder) -> Any:
        """Return config overrides for the splits given to `padless.train`, and files to write."""
        from padless.tagging.corpus.corpus import Corpus
        from padless.tagging.corpus.split_sources import split_source
        from padless.tagging.corpus.splits import read_cached

        options = ReadOptions(**read_options(config["data"]))
        overrides = []
        files = {}
        for name, split in splits.items():
            source = split_source(name, split, options)
            # Data in memory goes into a file, since other ranks and resume= need it too.
            if isinstance(source, Corpus):
                paths = [_stored_split_path(run, name, SAVED_SENTENCES_SUFFIX)]
                files[paths[0]] = as_json_records(source)
            elif source[0].records is not None:
                read_cached(source, options)  # Raise now, while an error can still name the row.
                paths = [_stored_split_path(run, name, SAVED_RECORDS_SUFFIX)]
                files[paths[0]] = source[0].records.decode()
            else:
                paths = [file.path for file in source]
            value = ",".join(literal(str(path)) for path in paths)
            if len(paths) != 1:
                value = f"[{value}]"
            overrides.append(f"data.{name}={value}")
        return overrides, files


class TaggerTaskConfig(TaggingDataTaskConfig):
    """The config rules of a run that trains `TaggingModule`, or a subclass, on `TaggingData`."""

    task_class = "padless.tagging.run.task:TaggerTask"
    keys = (*TaggingDataTaskConfig.keys, "optimizer", "scheduler", "lazy_adam", "metrics")
    keys += ("init_from", "trust_code")
    instead_of_resuming = "To start a new run from this one's model, use init_from."

    def check(self, config: Config, referenced_keys: list[str]) -> None:
        """Also check the monitor's direction, the precision, and SWA's learning rates."""
        for part in ("encoder", "head"):
            if isinstance(name := config["model"].get(part), str):
                raise ConfigError(
                    f"model.{part} has several keys, and can't be set to one value. "
                    f"Did you mean model/{part}={name}, with a slash?"
                )
        super().check(config, referenced_keys)
        check_direction("monitor", config["monitor"]["metric"], config["monitor"]["mode"])
        if config["trainer"]["precision"] in ("16-true", "bf16-true"):
            raise ConfigError(
                "trainer.precision: the tagger's weights stay in fp32, "
                "so use bf16-mixed or 16-mixed"
            )
        for key, node in group_entries(config, "callbacks").items():
            transformer_lr = config.get("transformer", {}).get("lr")
            swa_lrs = node.get("swa_lrs", [])
            if transformer_lr and not isinstance(swa_lrs, list):
                raise ConfigError(
                    "SWA would replace transformer.lr with its single learning rate. Give a rate "
                    "for each parameter group, with the transformer's last: "
                    f"'{key}.swa_lrs=[{swa_lrs},{transformer_lr}]'"
                )

    def begin(self, config: Config, settings: DictConfig) -> None:
        """With `init_from`, use that model's `model` config, except for keys that the user set."""
        if config["init_from"] is not None:
            from padless.tagging.saved.load import load_spec

            saved = {"_target_": DEFAULT_TARGETS["model"], **load_spec(config["init_from"]).config}
            merged = copy_overridden_keys(
                {"model": saved}, config, user_set_keys(settings, "model")
            )
            config["model"] = merged["model"]

    def upgrade(self, config: Config, overrides: list[str]) -> list[str]:
        """Update the config of a run from an older padless in place, and return its overrides.

        Such a run, whose run.json names no task, ignored unknown keys under `model` and `data`.
        They are dropped here, because they would be errors.
        """
        ignored = [
            f"{group}.{key}"
            for group, known_keys in KNOWN_KEYS.items()
            for key in config[group]
            if key not in known_keys
        ]
        if ignored:
            log.warning(
                "the tagger has no %s, so this run is resumed without that part of its config",
                ", ".join(ignored),
            )
        for group, known_keys in KNOWN_KEYS.items():
            kept = {key: value for key, value in config[group].items() if key in known_keys}
            config[group] = {"_target_": DEFAULT_TARGETS[group], **kept}
        config.setdefault("keep", "best")
        config["monitor"] = dict(DEFAULT_MONITOR)
        if config["data"]["val_fraction"] == 0:
            # In the older padless, 0 held out one sentence, which a tiny fraction does too.
            config["data"]["val_fraction"] = 1e-9
        dropped = ("model._target_.", "data._target_.", "monitor.")
        return [
            override for override in overrides if not f"{key_of(override)}.".startswith(dropped)
        ]

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        """Add the optimizer's and the scheduler's keys to those that a resume can't change."""
        fixed = super().fixed_keys(config)
        optimizer_keys = tuple(f"optimizer.{key}" for key in config["optimizer"] if key != "lr")
        fixed["the optimizer's saved state holds it"] = optimizer_keys
        for node in nodes_in(config["scheduler"]):
            scheduler = resolve_target("scheduler", node)
            # PyTorch's schedulers take the optimizer, and save state. A function of the training
            # progress, such as `linear`, has no state, so it and the learning rate may change.
            if accepts_argument(scheduler, "optimizer"):
                fixed["the scheduler's saved state holds it"] = ("scheduler", "optimizer.lr")
            # A scheduler whose length isn't set gets it from the length of the run.
            if any(
                accepts_argument(scheduler, key) and node.get(key) is None
                for key in ("total_steps", "T_max")
            ):
                fixed["the scheduler's total number of steps depends on it"] = (
                    "trainer.max_epochs",
                    "trainer.max_steps",
                )
        return fixed

    def headings(self, metrics: list[str]) -> dict[str, str]:
        """Return the metrics that `padless report` compares, each with its column heading."""
        others = [key for key in metrics if key not in HEADINGS]
        column_scores = [key for key in others if key.endswith("/score")]  # As in `val/xpos/score`.
        column_scores.sort(key=lambda key: not key.startswith("v"))  # `val/` comes before `test/`.
        custom = [key for key in others if is_custom_metric(key) or key.endswith("/loss")]
        return HEADINGS | {key: key.replace("/", " ") for key in [*column_scores, *custom]}

    def format_of(self, metric: str) -> str:
        """Return the format spec with which `padless report` shows this metric."""
        formats = {"train/tokens_per_second": ",.0f", "train/padding_share": ".1%"}
        return formats.get(metric, ".2%" if parse_score_name(metric)[2] == "score" else ".4g")


def read_options(data: Config) -> dict[str, Any]:
    """Return the reader options that the `data` config sets, such as `tag_column`, validated."""
    options = {name: data[name] for name in READER_KEYS if data.get(name) is not None}
    try:
        ReadOptions(**options)
    except ConfigError as error:
        # The message starts with the option's name, so this prefix makes it a config key.
        raise ConfigError(f"data.{error}") from error
    return options


def _make_paths_absolute(config: Config) -> None:
    """Make every input path absolute, and turn each key of `PATH_LIST_KEYS` into a list."""
    values = flatten(config)
    for key in (*SPLIT_KEYS, "init_from"):
        paths = values.get(key)
        if type(paths) is list:
            assign(config, key, [absolute(path) for path in paths])
        elif paths is not None:
            assign(config, key, absolute(paths))
    for key in PATH_LIST_KEYS:
        items = values[key]
        if not isinstance(items, list):
            items = [items] if items else []
        if key in PRETRAINED_MODEL_KEYS:
            assign(config, key, [_path_or_name(item) for item in items])
        else:
            assign(config, key, [absolute(item) for item in items])
    if values.get("transformer.model"):
        assign(config, "transformer.model", _path_or_name(values["transformer.model"]))


def _path_or_name(value: Any) -> str:
    """Return an existing path as absolute. Any other value is a name on huggingface.co."""
    return absolute(value) if Path(str(value)).expanduser().exists() else str(value)


def _stored_split_path(run: RunFolder, split: str, suffix: str) -> Path:
    """Return the path of the run's copy of a split that `padless.train` was given in memory."""
    return run.folder / "data" / f"{split}{suffix}"
