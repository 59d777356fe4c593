"""What the contestants share. It needs no padless, so it runs in the rivals' environment too."""

import json
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Sentence = tuple[list[str], list[str]]
BATCH = 32


def load(folder: str, split: str) -> list[Sentence]:
    """`compare.py` writes the corpus there as JSON."""
    return json.loads(Path(folder, f"{split}.json").read_text())


def batches(sentences: list[Sentence], by_length: bool, count: int) -> list[list[Sentence]]:
    """`count` of an epoch's batches, spread evenly so that they stand for the whole."""
    order = random.Random(0).sample(sentences, len(sentences))
    if by_length:
        order.sort(key=lambda sentence: len(sentence[0]))
    epoch = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
    chosen = [epoch[int((n + 0.5) * len(epoch) / count)] for n in range(count)]
    return random.Random(0).sample(chosen, count)


def report_training(step: Callable[[Any], None], inputs: Sequence[Any], tokens: int) -> None:
    for batch in inputs[:2]:  # warm up
        step(batch)
    start = time.perf_counter()
    for batch in inputs:
        step(batch)
    print(tokens / (time.perf_counter() - start))


def count_tokens(chosen: list[list[Sentence]]) -> int:
    return sum(len(words) for batch in chosen for words, _ in batch)


def report_tagging(folder: str, tag: Callable[[list[list[str]]], Any]) -> None:
    """Strings to tags, on sentences that neither training nor the warm-up saw."""
    tag([words for words, _ in load(folder, "train")[:300]])
    sentences = [words for split in ("val", "test") for words, _ in load(folder, split)]
    start = time.perf_counter()
    tag(sentences)
    print(sum(map(len, sentences)) / (time.perf_counter() - start))
