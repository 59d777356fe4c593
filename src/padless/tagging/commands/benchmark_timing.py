"""The measurements of `padless benchmark`: speed, memory and exactness of each padding strategy."""

import math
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
from padless.nn.plans import LayerCalls
from padless.shell.config.resolve import Config
from padless.strategies import Mask, Pack, Pad
from padless.system.notices import progress_bar
from padless.tagging.corpus.encoding import EncodedSplit
from padless.training import sparse_updates
from padless.training.optimizers import make_optimizer

TASKS = ("training", "tagging")
# Padding to a fixed length is so slow that it is timed on this many times fewer batches.
FIXED_LENGTH_DIVISOR = 8


@dataclass
class BenchmarkCase:
    """One combination of a padding strategy and a batch sampler, with its measured speeds."""

    strategy: str
    batching: str
    overrides: str  # The command-line overrides that make `padless train` use this case.
    collate: Collate
    batches: list[list[int]]  # An epoch's batches of sentence indices, by increasing padded size.
    # Tokens a second for "training" and for "tagging", with one value for each repeat.
    speeds: dict[str, list[float]] = field(default_factory=lambda: {task: [] for task in TASKS})

    def sample(self, size: int) -> list[list[int]]:
        """Return `size` batches (fewer for a fixed length), spread evenly from small to large."""
        if getattr(self.collate.strategy, "length", None):
            size = math.ceil(size / FIXED_LENGTH_DIVISOR)
        return [self.batches[int((n + 0.5) * len(self.batches) / size)] for n in range(size)]


def all_cases(config: Config, data: EncodedSplit) -> list[BenchmarkCase]:
    """Return a case for every strategy with random batches, and again with bucketed batches."""
    lengths = data.corpus.lengths
    longest = int(lengths.max())
    strategies = {
        "pad to the longest of all": (Pad(longest), f"strategy=pad strategy.length={longest}"),
        "pad": (Pad(), "strategy=pad"),
        "mask": (Mask(), "strategy=mask"),
        # "stock" is PyTorch's own layer, and "tuned" is padless's.
        "stock pack": (Pack("torch"), "strategy=pack strategy.kernel=torch"),
        "tuned pack": (Pack(), "strategy=pack"),
    }
    max_tokens = config["batching"]["max_tokens"]
    max_sentences = config["batching"]["max_sentences"] or None
    if not max_tokens and not max_sentences:
        max_sentences = 32
    cases = []
    for batching, sampler_class in {"random": RandomSampler, "bucket": BucketSampler}.items():
        sampler = sampler_class(lengths, max_tokens, max_sentences, config["seed"])
        batches = sorted(sampler, key=lambda batch: len(batch) * lengths[batch].max())
        for name, (strategy, overrides) in strategies.items():
            collate = data.collate(strategy)  # type: ignore[arg-type]
            cases.append(
                BenchmarkCase(name, batching, f"{overrides} batching={batching}", collate, batches)
            )
    return cases


class StepTimer:
    """Times whole training and tagging steps on one module, without a Lightning Trainer.

    A step includes collating the batch. A training step includes clipping and the optimizer too.
    """

    def __init__(self, config: Config, module: TaggingModule, device: torch.device) -> None:
        self.module = module.to(device)
        self.network = module.network
        self.device = device
        self.optimizer = make_optimizer(module)
        self.weights = list(module.parameters())
        is_lazy = sparse_updates.enable_lazy_adam(self.optimizer, module)
        for embedding in sparse_updates.built_in_embeddings(module):
            embedding.sparse = is_lazy and device.type != "mps"
        self.max_grad_norm = config["trainer"]["gradient_clip_val"]
        is_mixed = config["trainer"]["precision"] == "bf16-mixed"
        self.autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=is_mixed)

    def time_cases(self, cases: list[BenchmarkCase], seconds: float, repeats: int) -> None:
        """Fill in each case's `speeds` with `repeats` measurements, in about `seconds` in total."""
        self._time_round(cases, 1)  # Warm up.
        # A short trial round shows how many batches per round will fit in the time allowed.
        start = time.perf_counter()
        trial_batches = int(np.clip(seconds // 10, 1, FIXED_LENGTH_DIVISOR))
        self._time_round(cases, trial_batches)
        num_batches = int(trial_batches * seconds / repeats / (time.perf_counter() - start))
        num_batches = int(np.clip(num_batches, 1, min(len(case.batches) for case in cases)))
        for _ in progress_bar("timing", iterable=range(repeats)):
            for task, speeds in self._time_round(cases, num_batches).items():
                for case, speed in zip(cases, speeds, strict=True):
                    case.speeds[task].append(speed)

    def _time_round(self, cases: list[BenchmarkCase], num_batches: int) -> dict[str, list[float]]:
        """Return each case's tokens a second over a sample of batches, for each of `TASKS`."""
        samples = [case.sample(num_batches) for case in cases]
        random = np.random.default_rng(0)
        # The cases take turns batch by batch, so that background load slows them all equally.
        # The turns are sorted by their relative position in the sample, with random tie-breaks.
        turns = sorted(
            ((turn + 0.5) / len(sample), random.random(), case_index, sentences)
            for case_index, sample in enumerate(samples)
            for turn, sentences in enumerate(sample)
        )
        speeds = {}
        for task, step in zip(TASKS, (self.train, self._tag), strict=True):
            self.network.train(task == "training")
            tokens = np.zeros(len(cases))
            seconds = np.zeros(len(cases))
            for _, _, case_index, sentences in turns:
                start = self._now()
                batch = cases[case_index].collate(sentences).to(self.device)
                step(batch)
                seconds[case_index] += self._now() - start
                tokens[case_index] += batch.num_tokens
            speeds[task] = (tokens / seconds).tolist()
        return speeds

    def _now(self) -> float:
        """Return the time in seconds, once an accelerator has finished its queued work."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    def train(self, batch: Batch) -> None:
        """Run one training step: forward, backward, gradient clipping and the optimizer."""
        with self.autocast():
            loss = self.module.loss(batch) / batch.num_tokens
        loss.backward()
        if self.max_grad_norm:
            clip_norm(self.weights, self.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.inference_mode()
    def _tag(self, batch: Batch) -> None:
        with self.autocast():
            self.network.predict(batch)

    def results(self, case: BenchmarkCase, lengths: np.ndarray) -> dict[str, Any]:
        """Return a timed case's entry in benchmark.json. `lengths` are those of all sentences.

        Memory is measured on the largest batch, and exactness on the batch with the most padding.
        """
        fixed_length = getattr(case.collate.strategy, "length", None)
        padded_sizes = [
            len(batch) * (fixed_length or lengths[batch].max()) for batch in case.batches
        ]
        padding = [
            size - lengths[batch].sum()
            for size, batch in zip(padded_sizes, case.batches, strict=True)
        ]
        largest_batch = case.collate(case.batches[-1]).to(self.device)
        self.network.train()
        peak_bytes = peak_memory(partial(self.train, largest_batch), self.device)
        exact, calls = self._check_batch(case, case.batches[np.argmax(padding)])
        # Only the layers that were really given padding count, whatever the strategy's name.
        computed_padding = calls.padded_share * sum(padding)
        return {
            "strategy": case.strategy,
            "batching": case.batching,
            "overrides": case.overrides,
            **{task: _median_and_range(speeds) for task, speeds in case.speeds.items()},
            "padding_share": float(computed_padding / (lengths.sum() + computed_padding)),
            "peak_memory_mb": peak_bytes / 1e6,
            "exact": exact,
        }

    @torch.inference_mode()
    def _check_batch(self, case: BenchmarkCase, sentences: list[int]) -> tuple[bool, LayerCalls]:
        """Return whether a batch's logits are exact, and how the encoder used the batch's plan.

        Exact logits match those of the sentences run one at a time, on PyTorch's own layers.
        """
        self.network.eval()
        whole_batch = case.collate(sentences).to(self.device)
        batch_logits = self.network(whole_batch)
        single_logits = []
        for sentence in sentences:
            batch = case.collate([sentence])
            batch.plan = Pack("torch").plan(batch.lengths)
            single_logits.append(self.network(batch.to(self.device)))
        tolerance = 1e-4 if self.device.type == "cpu" else 5e-3  # cuDNN rounds to TF32.
        expected = torch.cat(single_logits)
        exact = torch.allclose(batch_logits, expected, rtol=tolerance, atol=tolerance)
        return exact, whole_batch.plan.calls


def peak_memory(work: Callable[[], None], device: torch.device) -> int:
    """Return the peak bytes of tensors that `work()` allocates, beyond those that exist already."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    # Without CUDA's counters, add up the allocations and frees that the profiler records.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Silence the profiler's own log messages.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    trace: Any = profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in trace.events() if e.name() == "[memory]")
    return int(np.cumsum([0, *(size for _, size in changes)]).max())


def _median_and_range(speeds: list[float]) -> dict[str, float]:
    return {"tokens_per_second": median(speeds), "min": min(speeds), "max": max(speeds)}
