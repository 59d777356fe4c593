"""What a run prints when it starts and when it ends."""

import shlex
from pathlib import Path

import lightning as L
import torch

from padless.config.resolve import Config
from padless.data.encoding import Encoded
from padless.hints import command, short
from padless.runs import Run
from padless.tables import table


class Opening(L.Callback):
    """A callback, because the number of threads is settled only once the ranks have met."""

    def __init__(self, config: Config, run: Run, splits: dict[str, Encoded]) -> None:
        self.config, self.run, self.splits = config, run, splits

    def on_train_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        config, tags = self.config, self.splits["train"].tagset
        sampler = trainer.datamodule.sampler  # type: ignore[attr-defined]
        limits = {"tokens": sampler.max_tokens, "sentences": sampler.max_sentences}
        sizes = " and ".join(f"{limit} {unit}" for unit, limit in limits.items() if limit)
        corpus = config["data"]["corpus"]
        name = corpus["name"] if corpus else Path(config["data"]["train"]).name
        sentences = ", ".join(f"{len(s.corpus):,} {split}" for split, s in self.splits.items())
        parts = " + ".join(_class_name(config["model"][part]) for part in ("encoder", "head"))
        weights = sum(weight.numel() for weight in module.parameters())
        device = f"{trainer.world_size} x {module.device.type}"
        rows = [
            ("data", f"{name}: {sentences} sentences"),
            ("tags", f"{len(tags)}, scheme {tags.scheme}"),
            *(("vectors", f"cover {line}") for line in self._coverage()),
            ("model", f"{parts}, {weights:,} weights"),
            ("strategy", _class_name(config["strategy"]).lower()),
            ("batches", f"{_class_name(config['batching'])}, up to {sizes}"),
            ("devices", f"{device}, {torch.get_num_threads()} threads each, {trainer.precision}"),
            ("folder", short(self.run.folder)),
        ]
        print(f"\n{table(rows, left=2)}\n", flush=True)

    def _coverage(self) -> list[str]:
        """For each source of pretrained vectors, the share of tokens that it has a vector for."""
        shares: dict[int, list[str]] = {}
        for name, split in self.splits.items():
            for number, (_, rows) in enumerate(split.lexicon.pretrained):
                known = (rows.lengths > 0).numpy()[split.corpus.tokens]
                shares.setdefault(number, []).append(f"{known.mean():.1%} of {name}")
        return [f"{', '.join(parts)} tokens" for parts in shares.values()]


def closing(run: Run, metrics: dict[str, float]) -> str:
    splits = [split for split in ("val", "test") if f"{split}/accuracy" in metrics]
    measured = {key.partition("/")[2] for key in metrics}
    names = [name for name in ("accuracy", "precision", "recall", "f1") if name in measured]
    scores = [[name, *(f"{metrics[f'{split}/{name}']:.2%}" for split in splits)] for name in names]
    training = [
        ("real tokens a second", f"{metrics['train/tokens_per_second']:,.0f}"),
        ("padding share", f"{metrics['train/padding_share']:.1%}"),
        ("training time", f"{metrics['train/seconds']:.1f} s"),
    ]
    predict = f"{command('predict')} {shlex.quote(f'model={short(run.folder)}')} input=-"
    return (
        f"\n{table([['best model', *splits], *scores])}\n\n{table(training)}\n\n"
        f"Curves and mistakes: {short(run.page)}\n"
        f'Next, tag some text:\n  echo "Time flies like an arrow." | {predict}\n'
    )


def _class_name(node: Config) -> str:
    return node["_target_"].rpartition(".")[2]
