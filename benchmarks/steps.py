"""Whole training steps at `experiment=reference`: python benchmarks/steps.py [overrides ...]

`train.py` trains for an epoch. Before each of its steps, every other contestant takes one on the
same sentences, in a bare loop. A step includes the collate, clipping and Adam. Flair takes part
once `make benchmark` has installed it.
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any

import lightning as L
import numpy as np
import torch
from rivals.common import PAUSE, THEIR_PYTHON, Contestant
from rivals.loops import training_step

import padless
from padless.cli import main
from padless.commands.new_run import validated_job
from padless.data.sampler import RandomSampler
from padless.model.embedder import Embedder
from padless.shell.config.compose import compose
from padless.shell.config.overrides import quote_override
from padless.strategies import Pack, Pad
from padless.system.tables import table
from padless.tagging.commands.benchmark_timing import StepTimer
from padless.tagging.run.arguments import module_arguments, split_paths

OVERRIDES = ["experiment=reference", "trainer.accelerator=cpu", *sys.argv[1:]]
WARM_UP, PARTS, MANY_WORDS = 10, 3, 300_000
RATIOS = [
    ("pack", "careful loop"),
    ("pack, dense Adam", "careful loop"),
    ("train.py", "careful loop"),
    ("train.py", "textbook loop, random batches"),
    ("train.py", "Flair"),
    ("pack, CRF", "pack"),
    ("pack", "pad"),
    ("pack, random batches", "pad, random batches"),
    ("pack, 300,000 words", "pack"),
    ("pack, 300,000 words, dense Adam", "pack, dense Adam"),
]
Step = Callable[[list[int]], None]


def contestants(data: Any) -> dict[str, Step]:
    overrides = list(map(quote_override, OVERRIDES))
    config = validated_job(*compose(overrides), overrides).config
    pairs = [(s.tokens, s.tags) for s in padless.read(split_paths(config["data"])["train"])]
    careful, textbook = training_step(pairs, careful=True), training_step(pairs, careful=False)

    def ours(strategy: Any, words: int | None = None, **settings: Any) -> Step:
        module = padless.TaggingModule.for_data(data, **module_arguments(config) | settings)
        sizes, spread = data.vocabulary.input_sizes, 1
        if words:  # Spread the corpus's words over the large table, so they miss the CPU's cache.
            options = {k: v for k, v in config["model"]["embedder"].items() if k != "_target_"}
            module.network.embedder = Embedder(**sizes | {"num_words": words}, **options)
            spread = words // sizes["num_words"]
        stopwatch = StepTimer(config, module, torch.device("cpu"))
        collate = data.splits["train"].collate(strategy)

        def step(sentences: list[int]) -> None:
            batch = collate(sentences)
            batch.words.ids *= spread
            stopwatch.train(batch)

        return step

    steps = {
        "careful loop": lambda sentences: careful([pairs[number] for number in sentences]),
        "textbook loop, random batches": lambda sentences: textbook([pairs[n] for n in sentences]),
        "pack": ours(Pack()),
        "pack, dense Adam": ours(Pack(), lazy_adam=False),
        "pack, CRF": ours(Pack(), head="crf"),
        "pad": ours(Pad()),
        "pack, random batches": ours(Pack()),
        "pad, random batches": ours(Pad()),
        "pack, 300,000 words": ours(Pack(), MANY_WORDS),
        "pack, 300,000 words, dense Adam": ours(Pack(), MANY_WORDS, lazy_adam=False),
    }
    if THEIR_PYTHON.exists():
        flair = Contestant(THEIR_PYTHON, "with_flair.py")
        flair("start", pairs)
        steps["Flair"] = lambda sentences: flair("step", sentences)
    return steps


class Race(L.Callback):
    """Times one step of every other contestant before each step of train.py."""

    takes_sparse_gradients = True

    def on_train_start(self, trainer: Any, module: Any) -> None:
        sampler = trainer.datamodule.sampler
        self.lengths, self.others = sampler.lengths, contestants(trainer.datamodule)
        self.bucketed = [step[0].tolist() for step in sampler.steps()]
        self.mixed = list(RandomSampler(self.lengths, sampler.max_tokens, sampler.max_sentences))
        self.turns: dict[str, list[tuple[int, float]]] = defaultdict(list)  # tokens, seconds
        self.random, self.since = np.random.default_rng(0), time.perf_counter()

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, number: int) -> None:
        self.turns["train.py"].append((batch.num_tokens, time.perf_counter() - self.since))
        for name in self.random.permutation(list(self.others)):
            sentences = (self.mixed if "random" in name else self.bucketed)[number]
            start = time.perf_counter()
            self.others[name](sentences)
            self.turns[name].append((self.lengths[sentences].sum(), time.perf_counter() - start))
            if name == "Flair":
                time.sleep(PAUSE)
        self.since = time.perf_counter()

    def on_train_end(self, trainer: Any, module: Any) -> None:
        tokens, seconds = zip(*self.turns["train.py"], strict=True)
        # The duration of a train.py step is recorded when the next step starts, so shift by one.
        self.turns["train.py"] = list(zip(tokens, seconds[1:], strict=False))
        speeds = {}
        for name, turns in self.turns.items():
            parts = np.array_split(turns[WARM_UP : len(tokens) - 1], PARTS)
            speeds[name] = np.array([part[:, 0].sum() / part[:, 1].sum() for part in parts])
        rows = [[name, f"{median(speeds[name]):,.0f}", ""] for name in ["train.py", *self.others]]
        for ours, theirs in (pair for pair in RATIOS if pair[1] in speeds):
            r = speeds[ours] / speeds[theirs]
            rows.append(
                [f"{ours} / {theirs}", f"{median(r):.2f}", f"({min(r):.2f} to {max(r):.2f})"]
            )
        print(f"\nReal tokens a second, and ratios: the median of an epoch's thirds\n{table(rows)}")
        raise SystemExit  # Skip the run's own report, whose speed would include the others' time.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        epoch = "trainer.max_epochs=1", "trainer.limit_val_batches=0", f"hydra.run.dir={folder}"
        sys.exit(main(["train", *epoch, *OVERRIDES, "+callbacks.race._target_=__main__.Race"]))
