"""`padless.nn.LSTM` against `nn.LSTM`: one BiLSTM layer, forwards and backwards, on EWT's batches.

The contestants take turns batch by batch. Only the layer is timed, not the packing or padding.
"""

import time
from statistics import median

import numpy as np
import torch
from omegaconf import OmegaConf
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import padless
from padless.data.sampler import SAMPLERS
from padless.nn.kernels.dispatch import kernel_name
from padless.shell.config import CONF
from padless.system.allocator import keep_freed_memory
from padless.system.tables import table
from padless.tagging.corpus.download import fetch

SIZES = [(64, 64), (150, 200), (512, 512)]  # input, hidden
BATCHES, ROUNDS = 20, 3


def seconds_for(lstm: nn.LSTM, sentences: list[torch.Tensor], packs: bool) -> float:
    inputs = pack_sequence(sentences, enforce_sorted=False) if packs else pad_sequence(sentences)
    (inputs.data if packs else inputs).requires_grad_()
    lstm.zero_grad()
    start = time.perf_counter()
    outputs, _ = lstm(inputs)
    outputs = outputs.data if packs else outputs
    outputs.backward(torch.ones_like(outputs))
    return time.perf_counter() - start


def race(batches: list[np.ndarray], width: int, hidden: int) -> list[str]:
    ours, stock = (kind(width, hidden, bidirectional=True) for kind in (padless.nn.LSTM, nn.LSTM))
    ways = [(ours, True), (stock, True), (stock, False), (ours, False)]
    seconds, random = np.zeros((1 + ROUNDS, len(ways))), np.random.default_rng(0)
    for spent in seconds:
        for lengths in batches:
            sentences = [torch.randn(length, width) for length in lengths]
            for way in random.permutation(len(ways)):
                spent[way] += seconds_for(ways[way][0], sentences, packs=ways[way][1])
    ratios = seconds[1:, 1:] / seconds[1:, :1]  # the first round warms up
    speed = sum(map(sum, batches)) / median(seconds[1:, 0])
    return [f"{speed:,.0f}", *(f"{median(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in ratios.T)]


def main() -> None:
    keep_freed_memory()
    train = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)["train"]
    lengths = np.array([len(sentence.tokens) for sentence in padless.read(train)])
    rows = [
        ["sizes", "batches", "tokens a second", "packed nn.LSTM", "padded nn.LSTM", "ours, padded"]
    ]
    for width, hidden in SIZES:
        for name, sampler in SAMPLERS.items():
            epoch = sorted((lengths[batch] for batch in sampler(lengths, None, 32)), key=sum)
            spread = [epoch[int((n + 0.5) * len(epoch) / BATCHES)] for n in range(BATCHES)]
            rows.append([f"{width}, {hidden}", name, *race(spread, width, hidden)])
    print(f"Packed padless.nn.LSTM on the {kernel_name()}, and how many times as fast as:")
    print(table(rows, left=2))


if __name__ == "__main__":
    main()
