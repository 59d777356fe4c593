"""Each packed layer against PyTorch's: python benchmarks/layer.py [lstm] [gru] [attention] [conv]

One forward and backward pass on batches of 32 of EWT's sentences. The contestants take turns batch
by batch. Only the layer is timed, not the packing or padding.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
import torch
from layer_contestants import Contestant, attention, convolutions, rnns
from omegaconf import OmegaConf

import padless
from padless.data.sampler import SAMPLERS
from padless.shell.config import CONF
from padless.system.allocator import keep_freed_memory
from padless.system.tables import table
from padless.tagging.commands.benchmark_timing import peak_memory
from padless.tagging.corpus.download import fetch

BATCHES, LONG_BATCHES, ROUNDS = 20, 4, 3
Batches = list[np.ndarray]  # the sequence lengths of each batch
# For each kind of layer and each size: the input width, and a function that makes the contestants.
LAYERS: dict[str, dict[str, tuple[int, Callable[[], dict[str, Contestant]]]]] = {
    "lstm": {
        f"{width}, {hidden}": (width, partial(rnns, "LSTM", width, hidden))
        for width, hidden in [(64, 64), (150, 200), (512, 512)]
    },
    "gru": {"150, 200": (150, partial(rnns, "GRU", 150, 200))},
    "attention": {
        "128": (128, partial(attention, 128)),
        "256": (256, partial(attention, 256)),
        "128, dropout 0.1": (128, partial(attention, 128, dropout=0.1)),
    },
    "conv": {"200, 200, 3": (200, partial(convolutions, 200, 3))},
}


def ewt_batches() -> Iterator[tuple[str, Batches]]:
    """Yield each sampler's name, and batches spread from its epoch's smallest to its largest."""
    train = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)["train"]
    lengths = np.array([len(sentence.tokens) for sentence in padless.read(train)])
    for name, sampler in SAMPLERS.items():
        epoch = sorted((lengths[batch] for batch in sampler(lengths, None, 32)), key=sum)
        yield name, [epoch[int((n + 0.5) * len(epoch) / BATCHES)] for n in range(BATCHES)]


def long_batches() -> Iterator[tuple[str, Batches]]:
    """Yield batches of 8 sequences of 30 to 1,000 steps, under two distributions of length."""
    fractions = np.random.default_rng(0).random((LONG_BATCHES, 8))
    yield "long, log-uniform", list((30 * (1000 / 30) ** fractions).astype(int))
    yield "long, uniform", list((30 + (1000 - 30) * fractions).astype(int))


def both_passes(forward: Callable[[], torch.Tensor]) -> None:
    outputs = forward()
    outputs.backward(torch.ones_like(outputs))


def take_turns(contestants: list[Contestant], batches: Batches, width: int) -> np.ndarray:
    """Return the seconds that each contestant takes for all batches, `[ROUNDS, contestants]`."""
    seconds, random = np.zeros((1 + ROUNDS, len(contestants))), np.random.default_rng(0)
    for spent in seconds:
        for lengths in batches:
            sequences = [torch.randn(length, width) for length in lengths]
            for index in random.permutation(len(contestants)):
                forward = contestants[index](sequences)
                start = time.perf_counter()
                both_passes(forward)
                spent[index] += time.perf_counter() - start
    return seconds[1:]  # The first round warms up.


def race(contestants: list[Contestant], batches: Batches, width: int) -> list[str]:
    """Return the first contestant's speed, and how many times as fast it is as each other."""
    seconds = take_turns(contestants, batches, width)
    ratios = seconds[:, 1:] / seconds[:, :1]
    speed = sum(map(sum, batches)) / median(seconds[:, 0])
    return [f"{speed:,.0f}", *(f"{median(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in ratios.T)]


def memory_ratio(contestants: dict[str, Contestant], batches: Batches, width: int) -> str:
    """Return our peak memory over the padded layer's, in the batch where that ratio is highest."""
    ratios = []
    for lengths in batches[::4]:
        sequences = [torch.randn(length, width) for length in lengths]
        ours, padded = (
            peak_memory(partial(both_passes, contestants[name](sequences)), torch.device("cpu"))
            for name in ("ours", "padded")
        )
        ratios.append(ours / padded)
    return f"{max(ratios):.2f}"


def main(kinds: list[str]) -> None:
    keep_freed_memory()
    print(f"padless.nn on packed input, with the {padless.nn.kernel_name()}.")
    for kind in kinds:
        rows = []
        for size, (width, make_contestants) in LAYERS[kind].items():
            contestants = make_contestants()
            long = long_batches() if (kind, size) == ("attention", "128") else ()
            for name, batches in [*ewt_batches(), *long]:
                results = race(list(contestants.values()), batches, width)
                rows.append([size, name, *results, memory_ratio(contestants, batches, width)])
        rivals = [f"times {name}" for name in list(contestants)[1:]]
        header = [kind, "batches", "tokens a second", *rivals, "memory / padded"]
        print(f"\n{table([header, *rows], left=2)}", flush=True)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(LAYERS):
        sys.exit(__doc__)
    main(sys.argv[1:] or list(LAYERS))
