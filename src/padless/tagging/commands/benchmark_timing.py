"""Timing each way of batching and padding, on one network and the user's own data."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

from padless.batch import Batch
from padless.data.collate import Collate
from padless.data.sampler import BucketSampler, RandomSampler
from padless.module import TaggingModule
from padless.nn.grad_clip import clip_norm
from padless.shell.config.resolve import Config
from padless.strategies import Mask, Pack, Pad
from padless.system.notices import progress_bar
from padless.tagging.corpus.encoding import EncodedSplit
from padless.training import sparse_updates as tables
from padless.training.optimizers import make_optimizer

TASKS = ("training", "tagging")
SPARING = 8  # padding to a fixed length is so slow that it gets only one turn in this many


@dataclass
class BenchmarkCase:
    strategy: str
    batching: str
    overrides: str  # how to train this way
    collate: Collate
    batches: list[list[int]]  # a whole epoch's, the smallest rectangle first
    speeds: dict[str, list[float]] = field(default_factory=lambda: {task: [] for task in TASKS})

    def sample(self, size: int) -> list[list[int]]:
        """Batches spread evenly from the smallest to the largest."""
        if getattr(self.collate.strategy, "length", None):
            size = -(-size // SPARING)
        return [self.batches[int((n + 0.5) * len(self.batches) / size)] for n in range(size)]


def all_cases(config: Config, data: EncodedSplit) -> list[BenchmarkCase]:
    lengths, sizes = data.corpus.lengths, config["batching"]
    longest = int(lengths.max())
    strategies = {
        "pad to the longest of all": (Pad(longest), f"strategy=pad strategy.length={longest}"),
        "pad": (Pad(), "strategy=pad"),
        "mask": (Mask(), "strategy=mask"),
        "stock pack": (Pack("torch"), "strategy=pack strategy.kernel=torch"),
        "tuned pack": (Pack(), "strategy=pack"),
    }
    sentences = sizes["max_sentences"] or (None if sizes["max_tokens"] else 32)
    ways = []
    for batching, kind in {"random": RandomSampler, "bucket": BucketSampler}.items():
        sampler = kind(lengths, sizes["max_tokens"], sentences, config["seed"])
        batches = sorted(sampler, key=lambda batch: len(batch) * lengths[batch].max())
        for name, (strategy, overrides) in strategies.items():
            collate = data.collate(strategy)  # type: ignore[arg-type]
            ways.append(
                BenchmarkCase(name, batching, f"{overrides} batching={batching}", collate, batches)
            )
    return ways


class StepTimer:
    """Times whole steps: the collate, the network and, in training, clipping and the optimizer."""

    def __init__(self, config: Config, module: TaggingModule, device: torch.device) -> None:
        self.module, self.network, self.device = module.to(device), module.network, device
        self.optimizer = make_optimizer(module)
        self.weights = list(module.parameters())
        is_lazy = tables.enable_lazy_adam(self.optimizer, module)
        for table in tables.built_in_embeddings(module):
            table.sparse = is_lazy and device.type != "mps"
        self.limit = config["trainer"]["gradient_clip_val"]
        mixed = config["trainer"]["precision"] == "bf16-mixed"
        self.autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=mixed)

    def race(self, ways: list[BenchmarkCase], seconds: float, repeats: int) -> None:
        """Fill in `speeds`. The ways take turns batch by batch, so noise strikes all alike."""
        self._round(ways, 1)  # warm up
        start, trial = time.perf_counter(), int(np.clip(seconds // 10, 1, SPARING))
        self._round(ways, trial)
        size = int(trial * seconds / repeats / (time.perf_counter() - start))
        size = int(np.clip(size, 1, min(len(way.batches) for way in ways)))
        for _ in progress_bar("timing", iterable=range(repeats)):
            for task, speeds in self._round(ways, size).items():
                for way, speed in zip(ways, speeds, strict=True):
                    way.speeds[task].append(speed)

    def _round(self, ways: list[BenchmarkCase], size: int) -> dict[str, list[float]]:
        samples, random = [way.sample(size) for way in ways], np.random.default_rng(0)
        turns = sorted(
            ((turn + 0.5) / len(sample), random.random(), number, sentences)
            for number, sample in enumerate(samples)
            for turn, sentences in enumerate(sample)
        )
        speeds = {}
        for task, step in zip(TASKS, (self.train, self._tag), strict=True):
            self.network.train(task == "training")
            tokens, seconds = np.zeros((2, len(ways)))
            for *_, number, sentences in turns:
                start = self._now()
                batch = ways[number].collate(sentences).to(self.device)
                step(batch)
                seconds[number] += self._now() - start
                tokens[number] += batch.num_tokens
            speeds[task] = (tokens / seconds).tolist()
        return speeds

    def _now(self) -> float:
        if self.device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    def train(self, batch: Batch) -> None:
        with self.autocast():
            loss = self.module.loss(batch) / batch.num_tokens
        loss.backward()
        if self.limit:
            clip_norm(self.weights, self.limit)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.inference_mode()
    def _tag(self, batch: Batch) -> None:
        with self.autocast():
            self.network.predict(batch)

    def describe(self, way: BenchmarkCase, lengths: np.ndarray) -> dict[str, Any]:
        longest = getattr(way.collate.strategy, "length", None)
        rectangles = [len(batch) * (longest or lengths[batch].max()) for batch in way.batches]
        padding = [
            area - lengths[batch].sum() for area, batch in zip(rectangles, way.batches, strict=True)
        ]
        pads = isinstance(way.collate.strategy, Pad)
        largest = way.collate(way.batches[-1]).to(self.device)
        self.network.train()
        return {
            "strategy": way.strategy,
            "batching": way.batching,
            "overrides": way.overrides,
            **{task: _spread(speeds) for task, speeds in way.speeds.items()},
            "padding_share": float(sum(padding) / sum(rectangles)) if pads else 0.0,
            "peak_memory_mb": peak_memory(partial(self.train, largest), self.device) / 1e6,
            "exact": self._is_exact(way, way.batches[np.argmax(padding)]),
        }

    @torch.inference_mode()
    def _is_exact(self, way: BenchmarkCase, sentences: list[int]) -> bool:
        """Does the batch give what its sentences give alone, through PyTorch's own kernel?"""
        self.network.eval()
        together, alone = self.network(way.collate(sentences).to(self.device)), []
        for sentence in sentences:
            batch = way.collate([sentence])
            batch.plan = Pack("torch").plan(batch.lengths)
            alone.append(self.network(batch.to(self.device)))
        tolerance = 1e-4 if self.device.type == "cpu" else 5e-3  # cuDNN rounds to TF32
        return torch.allclose(together, torch.cat(alone), rtol=tolerance, atol=tolerance)


def peak_memory(work: Callable[[], None], device: torch.device) -> int:
    """The most bytes of tensors that `work` holds at once, beyond those that exist already."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events: Any = profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in events.events() if e.name() == "[memory]")
    return int(np.cumsum([0, *(size for _, size in changes)]).max())


def _spread(speeds: list[float]) -> dict[str, float]:
    return {"tokens_per_second": median(speeds), "min": min(speeds), "max": max(speeds)}
