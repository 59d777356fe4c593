"""The tagger's config keys: which it reads, their checks, and which a resumed run must keep."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config.key_usage import asked_keys, overlaps
from padless.shell.config.overrides import INPUT_LISTS, MODELS, SPLIT_KEYS, key_of, literal
from padless.shell.config.resolve import (
    MONITOR,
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
from padless.tagging.formats.in_memory import KEPT, as_json_records
from padless.tagging.formats.options import READER_KEYS
from padless.tagging.saved.score_names import check_direction, is_custom_metric, parse_score_name
from padless.tagging.settings import check_tagger_settings

CUT_KEYS = ("num_workers", "val_fraction", "split_seed", "folds", "fold")
# The keys that the built-in classes read under `data` and `model`. A subclass may take more.
KNOWN_KEYS = {
    "data": (
        *(key.partition(".")[2] for key in SPLIT_KEYS),
        *READER_KEYS,
        *CUT_KEYS,
        "corpus",
        "scheme",
    ),
    "model": ("dropout", "miss_cost", "embedder", "encoder", "head", "inputs"),
}
TARGETS = {"data": "padless.TaggingData", "model": "padless.TaggingModule"}
HEADINGS = {
    "val/score": "val score",
    "test/score": "test score",
    "train/tokens_per_second": "tokens/s",
    "train/padding_share": "padding",
}


class TaggingDataConfig(TaskConfig):
    """For `TaggingData` with a LightningModule of your own."""

    task_class = "padless.tagging.run.task:TaggingDataTask"
    keys: tuple[str, ...] = ("strategy", "batching", "vocabulary", "vectors", "transformer")

    def check(self, config: Config, helpers: list[str]) -> None:
        check_tagger_settings(**config)
        for group, known in KNOWN_KEYS.items():
            if config[group].get("_target_", TARGETS[group]) == TARGETS[group]:
                for key in config[group].keys() - {*known, "_target_"}:
                    if overlaps(f"{group}.{key}", helpers):
                        del config[group][key]  # such as `root` in `train: ${data.root}/a.tsv`
        for group in ("transformer", "vectors"):
            if not isinstance(value := config.get(group, {}), dict):
                meant = f"{group}.model={value or 'null'}"
                raise ConfigError(f"{group} has several keys. Did you mean {meant}?")
        values = flatten(config)
        for key in (key for key in (*SPLIT_KEYS, "init_from") if values.get(key) is not None):
            paths = values[key]
            assign(config, key, [*map(absolute, paths)] if type(paths) is list else absolute(paths))
        for key in INPUT_LISTS:
            items = values[key] if isinstance(values[key], list) else filter(None, [values[key]])
            assign(config, key, [_path_or_name(i) if key in MODELS else absolute(i) for i in items])
        if values.get("transformer.model"):
            assign(config, "transformer.model", _path_or_name(values["transformer.model"]))

    def begin(self, config: Config, settings: DictConfig) -> None:
        if not asked_keys(settings, "data"):
            log.warning("your model gets the tagger's sample. For other data, add data=NAME")

    def resume(self, config: Config, run: RunFolder) -> None:
        for split in ("train", "val", "test"):  # The folder may have moved, with its sentences.
            kept = _kept(run, split)
            if kept.exists() and Path(str(config["data"][split])).name == kept.name:
                config["data"][split] = str(kept)

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        return {
            "the saved weights and vocabulary depend on it": (
                *("vocabulary", "vectors", "transformer", "init_from"),
                *("data.scheme", "data.feature_columns"),
            ),
            "the order of the batches depends on it": ("batching",),
            "the run's sentences depend on it": ("data.folds", "data.fold"),
        }

    def use_splits(self, splits: dict[str, Any], config: Config, run: RunFolder) -> Any:
        from padless.tagging.corpus.corpus import Corpus
        from padless.tagging.corpus.splits import split_source

        options, overrides, files = ReadOptions(**read_options(config["data"])), [], {}
        for name, split in splits.items():
            origin = split_source(name, split, options)
            if isinstance(origin, Corpus):  # Ranks and resume= need the sentences too.
                files[_kept(run, name)] = as_json_records(origin)
            paths = [_kept(run, name)] if isinstance(origin, Corpus) else [f.path for f in origin]
            value = ",".join(literal(str(path)) for path in paths)
            overrides.append(f"data.{name}={value if len(paths) == 1 else f'[{value}]'}")
        return overrides, files


class TaggerConfig(TaggingDataConfig):
    task_class = "padless.tagging.run.task:TaggerTask"
    keys = (*TaggingDataConfig.keys, "optimizer", "scheduler", "lazy_adam", "metrics")
    keys += ("init_from", "trust_code")
    instead_of_resuming = "To start a new run from this one's model, use init_from."

    def check(self, config: Config, helpers: list[str]) -> None:
        super().check(config, helpers)
        check_direction("monitor", config["monitor"]["metric"], config["monitor"]["mode"])
        if config["trainer"]["precision"] in ("16-true", "bf16-true"):
            raise ConfigError(
                "trainer.precision: weights stay in fp32, so use bf16-mixed or 16-mixed"
            )
        for key, node in group_entries(config, "callbacks").items():
            rate, rates = config.get("transformer", {}).get("lr"), node.get("swa_lrs", [])
            if rate and not isinstance(rates, list):
                raise ConfigError(
                    f"SWA would replace transformer.lr. Give a rate for each group, with the "
                    f"transformer's last: '{key}.swa_lrs=[{rates},{rate}]'"
                )

    def begin(self, config: Config, settings: DictConfig) -> None:
        """With `init_from`, `model` is that model's, but for the keys that the user has set."""
        if config["init_from"] is not None:
            from padless.tagging.saved.load import load_spec  # PyTorch is slow to import.

            old = {
                "model": {
                    "_target_": TARGETS["model"],
                    **load_spec(config["init_from"]).config,
                }
            }
            config["model"] = copy_overridden_keys(old, config, asked_keys(settings, "model"))[
                "model"
            ]

    def upgrade(self, config: Config, overrides: list[str]) -> list[str]:
        """A run that names no task ignored unknown keys under `model` and `data`, so drop them."""
        ignored = [
            f"{g}.{key}" for g in KNOWN_KEYS for key in config[g] if key not in KNOWN_KEYS[g]
        ]
        if ignored:
            log.warning(
                "the tagger has no %s, so this run's config loses that",
                ", ".join(ignored),
            )
        for group, known in KNOWN_KEYS.items():
            kept = {key: value for key, value in config[group].items() if key in known}
            config[group] = {"_target_": TARGETS[group], **kept}
        config.setdefault("keep", "best")
        config["monitor"] = dict(MONITOR)
        if config["data"]["val_fraction"] == 0:
            config["data"]["val_fraction"] = 1e-9  # For 0, such a run held out one sentence.
        dropped = ("model._target_.", "data._target_.", "monitor.")
        return [
            override for override in overrides if not f"{key_of(override)}.".startswith(dropped)
        ]

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        """Torch's schedulers have state. Functions of the progress, such as `linear`, have none."""
        fixed = super().fixed_keys(config)
        but_the_rate = tuple(f"optimizer.{key}" for key in config["optimizer"] if key != "lr")
        fixed["the optimizer's saved state holds it"] = but_the_rate
        for node in nodes_in(config["scheduler"]):
            kind = resolve_target("scheduler", node)
            if accepts_argument(kind, "optimizer"):
                fixed["the scheduler's saved state holds it"] = ("scheduler", "optimizer.lr")
            if any(
                accepts_argument(kind, key) and node.get(key) is None
                for key in ("total_steps", "T_max")
            ):
                fixed["the scheduler is laid out for it"] = (
                    "trainer.max_epochs",
                    "trainer.max_steps",
                )
        return fixed

    def headings(self, metrics: list[str]) -> dict[str, str]:
        others = [key for key in metrics if key not in HEADINGS]
        columns = sorted(
            (key for key in others if key.endswith("/score")), key=lambda k: k[0] != "v"
        )
        added = [key for key in others if is_custom_metric(key) or key.endswith("/loss")]
        return HEADINGS | {key: key.replace("/", " ") for key in [*columns, *added]}

    def format_of(self, metric: str) -> str:
        usual = {"train/tokens_per_second": ",.0f", "train/padding_share": ".1%"}
        return usual.get(metric, ".2%" if parse_score_name(metric)[2] == "score" else ".4g")


def read_options(data: Config) -> dict[str, Any]:
    options = {name: data[name] for name in READER_KEYS if data.get(name) is not None}
    try:
        ReadOptions(**options)
    except ConfigError as error:
        raise ConfigError(f"data.{error}") from error
    return options


def _path_or_name(value: Any) -> str:
    return absolute(value) if Path(str(value)).expanduser().exists() else str(value)


def _kept(run: RunFolder, split: str) -> Path:
    """The run's copy of a split that `padless.train` was given in memory."""
    return run.folder / "data" / f"{split}{KEPT}"
