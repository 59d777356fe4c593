"""What a run prints when it starts and when it ends."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from padless.nn.kernels.dispatch import are_cpu_float32, kernel_name
from padless.nn.lstm import LSTM, is_single_layer_lstm
from padless.shell.config.resolve import Config
from padless.shell.run_folder import Job
from padless.strategies import Pack
from padless.system.command_hints import command_line_for, short_path
from padless.system.notices import log
from padless.system.tables import printable, table
from padless.tagging.corpus.encoding import EncodedSplit
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.score_names import is_custom_metric, parse_score_name, shown_scores
from padless.training.sparse_updates import built_in_embeddings


def summary(config: Config, trainer: Any, module: Any) -> list[tuple[str, str]]:
    splits, sampler = trainer.datamodule.splits, trainer.datamodule.sampler
    limits = {"tokens": sampler.max_tokens, "sentences": sampler.max_sentences}
    sizes = " and ".join(f"{limit} {unit}" for unit, limit in limits.items() if limit)
    sentences = ", ".join(f"{len(s.corpus):,} {split}" for split, s in splits.items())
    parts = " + ".join(_class_name(config["model"][part]) for part in ("encoder", "head"))
    weights = sum(weight.numel() for weight in module.parameters())
    return [
        ("data", f"{_data_name(config['data'])}: {sentences} sentences"),
        *_columns(module.vocabulary),
        *(("vectors", f"cover {line}") for line in _coverage(splits)),
        ("model", f"{parts}, {weights:,} weights"),
        ("strategy", f"{_class_name(config['strategy']).lower()}, {_kernel(trainer, module)}"),
        ("optimizer", _optimizer(trainer, module)),
        ("batches", f"{_class_name(config['batching'])}, up to {sizes}"),
    ]


def epoch_scores(epoch: dict[str, float]) -> Iterator[str]:
    if "val/loss" in epoch:
        yield f"val/loss {epoch['val/loss']:.4f}"
    columns = [key.removesuffix("score") for key in epoch if key.endswith("/score")]
    for start in columns[1:] or columns:  # The first is there twice if they are named.
        name = f"{start}f1" if f"{start}f1" in epoch else f"{start}accuracy"
        if name in epoch:
            yield f"{name} {epoch[name]:.2%}"
    yield from (f"{key} {epoch[key]:.4g}" for key in epoch if is_custom_metric(key))


def _columns(vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    for name, tags in (vocabulary.columns or {"": vocabulary.tags}).items():
        yield "tags", f"{name}: " * bool(name) + f"{len(tags)}, scheme {tags.scheme}"
    for name, values in vocabulary.feature_columns.items():
        yield "input", f"{name}: {len(values):,} values"
    if transformer := vocabulary.transformer:
        state = "frozen" if transformer.is_frozen else f"fine-tuned at a rate of {transformer.lr:g}"
        yield "transformer", f"{transformer.source}, {state}"


def _kernel(trainer: Any, module: Any) -> str:
    lstms: list[Any] = [
        p for p in module.modules() if isinstance(p, LSTM) or is_single_layer_lstm(p)
    ]
    is_asked = trainer.datamodule.strategy == Pack("auto")
    if is_asked and any(
        not lstm.proj_size and are_cpu_float32([lstm.weight_hh_l0]) for lstm in lstms
    ):
        return kernel_name()
    return "PyTorch's stock kernel"


def _optimizer(trainer: Any, module: Any) -> str:
    name = type(trainer.optimizers[0]).__name__
    is_dense = module.sparse_tables != built_in_embeddings(module)
    return f"lazy {name}{', on dense gradients' * is_dense}" if module.is_lazy else name


def _data_name(data: Config) -> str:
    if data["corpus"]:
        return data["corpus"]["name"]
    if data["train"] is None:
        return _class_name(data)
    paths = data["train"] if isinstance(data["train"], list) else [data["train"]]
    return ", ".join(Path(path).name for path in paths)


def _coverage(splits: dict[str, EncodedSplit]) -> list[str]:
    """For each source of pretrained vectors, the share of tokens that it has a vector for."""
    shares: dict[int, list[str]] = {}
    for name, split in splits.items():
        for number, (_, rows) in enumerate(split.lexicon.pretrained):
            known = (rows.lengths > 0).numpy()[split.corpus.tokens]
            shares.setdefault(number, []).append(f"{known.mean():.1%} of {name}")
    return [f"{', '.join(parts)} tokens" for parts in shares.values()]


def print_scores(metrics: dict[str, float], keep: str) -> None:
    def cell(split: str, name: str) -> str:
        value = metrics.get(f"{split}/{name}")
        return (
            "-"
            if value is None
            else format(value, ".4g" if is_custom_metric(f"val/{name}") else ".2%")
        )

    splits = [split for split in ("val", "test") if f"{split}/accuracy" in metrics]
    names = dict.fromkeys(key.partition("/")[2] for key in shown_scores(metrics))
    scores = [[name, *(cell(split, name) for split in splits)] for name in names]
    training = [
        ("real tokens a second", f"{metrics['train/tokens_per_second']:,.0f}"),
        ("padding share", f"{metrics['train/padding_share']:.1%}"),
        ("training time", f"{metrics['train/seconds']:.1f} s"),
    ]
    print(f"\n{table([[f'{keep} model', *splits], *scores])}\n\n{table(training)}\n", flush=True)
    keys = (parse_score_name(key) for key in shown_scores(metrics) if metrics[key] == 0)
    if failed := [f"{split} {column}".strip() for split, column, name in keys if name == "f1"]:
        log.warning(
            "the %s model finds no entity of the %s data, whatever its accuracy. If there are "
            "some, train longer, or try model.miss_cost=3 or pretrained vectors",
            keep,
            " or ".join(failed),
        )


def print_next_steps(job: Job, blueprint: ModelSpec) -> None:
    folder, page, vocabulary = job.run.folder, job.run.page, blueprint.vocabulary
    if page.exists():
        print(f"Curves and mistakes: {short_path(page)}")
    # The network's parts from outside the package must be trusted, and found.
    imports = job.config_folders if blueprint.needs_trust else []
    predict = f"{command_line_for('predict', imports)} {shlex.quote(f'model={short_path(folder)}')}"
    if blueprint.needs_trust:
        predict += " trust_code=true"
    if needed := printable(", ".join(vocabulary.feature_columns)):
        step = f"tag a file of tokens and the feature columns {needed}:\n  {predict} input=FILE"
    else:
        step = f'tag some text:\n  echo "Time flies like an arrow." | {predict} input=-'
    print(f"Next, {step}\n", flush=True)


def _class_name(node: Config) -> str:
    return node["_target_"].rpartition(".")[2]
