"""Contestants in processes of their own, which work only when it is their turn.

This needs no padless, so it runs in the rivals' environment too.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import chain
from multiprocessing import Pool
from pathlib import Path
from typing import Any

Sentence = tuple[list[str], list[str]]
Tag = Callable[[list[list[str]]], list[list[str]]]

HERE = Path(__file__).resolve().parent
THEIR_PYTHON = HERE.parent / ".venv/bin/python"
ANSWER = "answer: "  # This marks a reply, since libraries print to standard output too.
PAUSE = 0.03  # seconds to wait, so that the previous contestant's idle threads stop spinning
# Every contestant gets the allocator setting that padless's commands make for themselves.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


class Contestant:
    """A script in its own process. `contestant("name", ...)` runs that action of its `serve`."""

    def __init__(self, python: object, script: str, *arguments: object, **variables: str) -> None:
        command = map(str, [python, HERE / script, *arguments])
        environment, pipe = os.environ | ALLOCATOR | variables, subprocess.PIPE
        self.process = subprocess.Popen(
            list(command), env=environment, stdin=pipe, stdout=pipe, text=True
        )

    def __call__(self, *request: object) -> Any:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith(ANSWER):
                return json.loads(line.removeprefix(ANSWER))
        sys.exit(f"this failed: {' '.join(self.process.args)}")

    def turn(self, *request: object) -> Any:
        time.sleep(PAUSE)
        return self(*request)

    def close(self) -> None:
        self.process.communicate()


def serve(**actions: Callable[..., Any]) -> None:
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(ANSWER + json.dumps(actions[name](*arguments)), flush=True)


def load(folder: str | Path, split: str) -> list[Sentence]:
    """Read a split that `compare.py` has written to the folder as JSON."""
    return json.loads(Path(folder, f"{split}.json").read_text())


def in_processes(tag: Callable[[list[list[str]]], list[tuple]], count: int) -> Tag:
    """Give a single-threaded tagger `count` processes, which share the work of a large call."""
    pool = Pool(count) if count > 1 else None

    def tags_of(sentences: list[list[str]]) -> list[list[str]]:
        parts = [sentences[at : at + 256] for at in range(0, len(sentences), 256)]
        found = pool.imap(tag, parts) if pool and parts[1:] else map(tag, parts)
        return [tags for tags, _ in chain.from_iterable(found)]

    return tags_of


def serve_tagging(folder: str, open_tagger: Callable[[], Tag], **others: Any) -> None:
    """Serve the actions that time and score a tagger on the dev and test text."""
    text = [words for split in ("val", "test") for words, _ in load(folder, split)]
    opened: list[Tag] = []

    def start_anew() -> None:
        opened[:] = [open_tagger()]

    def seconds_for(first: int, end: int, at_once: bool) -> float:
        calls = [text[first:end]] if at_once else [[words] for words in text[first:end]]
        start = time.perf_counter()
        for sentences in calls:
            opened[0](sentences)
        return time.perf_counter() - start

    def accuracy(split: str) -> float:
        words, gold = zip(*load(folder, split), strict=True)
        tag = open_tagger()
        tag([words[0]])  # Warm up the single-sentence call too, before anything is timed.
        sentences = zip(tag(list(words)), gold, strict=True)
        right = [a == b for both in sentences for a, b in zip(*both, strict=True)]
        return sum(right) / len(right)

    serve(start_anew=start_anew, seconds_for=seconds_for, accuracy=accuracy, **others)
