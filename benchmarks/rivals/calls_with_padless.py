"""Time a `Tagger` whose caches start empty, for serving.py: calls_with_padless.py RUN FOLDER"""

import json
import sys
import time
from pathlib import Path

from common import serve

import padless

tagger = padless.load(sys.argv[1])
inputs = json.loads(Path(sys.argv[2], "calls.json").read_text())
results = []  # A caller keeps its results, which gives the garbage collector work.


def part_of(name: str, turn: int, turns: int) -> list:
    return inputs[name][len(inputs[name]) * turn // turns : len(inputs[name]) * (turn + 1) // turns]


def tag_documents(turn: int, turns: int) -> float:
    """Return the seconds for one part of the texts."""
    start = time.perf_counter()
    results.extend(tagger.tag_documents(part_of("texts", turn, turns)))
    return time.perf_counter() - start


def tag(turn: int, turns: int) -> float:
    """Tag one part of the sentences one by one. The turns add up to the mean seconds of a call."""
    start = time.perf_counter()
    for tokens in part_of("sentences", turn, turns):
        tagger.tag([tokens])
    return (time.perf_counter() - start) / len(inputs["sentences"])


def warm_up() -> None:
    """Import whatever is imported on first use."""
    tagger.tag_text("Warm up, once.")


serve(tag_documents=tag_documents, tag=tag, warm_up=warm_up)
