"""Pad, mask and pack for four kinds of layer: python benchmarks/strategies.py PLOT.svg

One forward and backward pass of `plan.run` on batches of 32 of EWT's sentences. The strategies take
turns batch by batch.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from layer import ewt_batches, take_turns
from layer_contestants import Forward, transformer
from torch import Tensor, nn

import padless
from padless.shell.reports.bar_chart import Bar, bar_chart
from padless.strategies import STRATEGIES, Strategy
from padless.system.allocator import keep_freed_memory

LAYERS = {  # the input width, and the layer
    "LSTM": (150, padless.nn.LSTM(150, 200, bidirectional=True)),
    "GRU": (150, padless.nn.GRU(150, 200, bidirectional=True)),
    "attention": (128, transformer(padless.nn, 128)),
    "convolution": (200, padless.nn.Conv1d(200, 200, 3, padding="same")),
}


def contestant(strategy: Strategy, layer: nn.Module, sequences: list[Tensor]) -> Forward:
    plan = strategy.plan([len(sequence) for sequence in sequences])
    layer.zero_grad()
    return partial(plan.run, layer, torch.cat(sequences).requires_grad_())


@torch.no_grad()
def is_exact(strategy: Strategy, layer: nn.Module, width: int) -> bool:
    """Return True if a short sentence gets the same outputs beside a long one as it does alone."""
    short, long = torch.randn(2, width), torch.randn(9, width)
    together, alone = (contestant(strategy, layer, batch)() for batch in ([short, long], [short]))
    return torch.allclose(together[:2], alone, atol=1e-4)


def main(plot: Path) -> None:
    keep_freed_memory()
    strategies = [strategy_type() for strategy_type in STRATEGIES.values()]
    panels: dict[str, list[Bar]] = {}
    for batching, batches in ewt_batches():
        bars = panels[f"{batching} batches: times pad's speed"] = []
        for width, layer in LAYERS.values():
            seconds = take_turns(
                [partial(contestant, s, layer) for s in strategies], batches, width
            )
            for strategy, ratios in zip(strategies, (seconds[:, :1] / seconds).T, strict=True):
                ratio, exact = float(np.median(ratios)), is_exact(strategy, layer, width)
                bars.append(Bar(ratio, float(np.ptp(ratios)) / 2, f"{ratio:.2f}", exact))
    labels = [f"{kind}: {strategy}" for kind in LAYERS for strategy in STRATEGIES]
    plot.write_text(bar_chart("dark bars are exact", labels, panels))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
