"""Reading and encoding 1M and 10M tokens, on one core and on two, and then from the cache.

The corpus is made up: a column file whose words follow Zipf's law. This runs on Linux only.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from padless.system.tables import table

TAGS = np.array(["O", "B-PER", "B-LOC"])


def write_corpus(path: Path, tokens: int) -> None:
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (300_000, 10), dtype=np.uint8)
    lengths = np.clip(np.log(np.arange(len(letters)) + 3) * 0.8, 1, 10).astype(int)
    words = np.array([row[:n].tobytes().decode() for row, n in zip(letters, lengths, strict=True)])
    chance = 1 / np.arange(1, len(words) + 1) ** 1.1
    with path.open("w") as file:
        for _ in range(tokens // 100_000):
            rows = random.choice(words, 100_000, p=chance / chance.sum())
            tags = random.choice(TAGS, len(rows), p=[0.9, 0.05, 0.05])
            ends = np.where(random.random(len(rows)) < 1 / 16, "\n\n", "\n")
            file.writelines(map("{}\t{}{}".format, rows.tolist(), tags.tolist(), ends.tolist()))


def measure(path: str, cores: str) -> None:
    """Time everything between a file and its first batch. This runs in a process of its own."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    from padless.tagging.corpus.encoding import encode, extend_vocabulary
    from padless.tagging.corpus.splits import load_split
    from padless.tagging.corpus.vocabulary import Vocabulary
    from padless.tagging.formats import ReadOptions
    from padless.tagging.formats.files import InputFile

    start = time.perf_counter()
    corpus = load_split([InputFile(Path(path))], ReadOptions())
    encode({"train": corpus}, extend_vocabulary(Vocabulary(), corpus))
    seconds = time.perf_counter() - start
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(json.dumps([f"{len(corpus.words):,}", f"{seconds:.2f}", f"{peak / 1024:.0f}"]))


def main(folder: Path) -> None:
    rows = [["tokens", "cores", "cache", "distinct words", "seconds", "peak MB"]]
    for tokens in (1_000_000, 10_000_000):
        write_corpus(folder / "corpus", tokens)
        for cores, cache in [("1", "empty"), ("2", "empty"), ("2", "filled")]:
            environment = os.environ | {"PADLESS_CACHE": str(folder / f"{tokens}-{cores}")}
            command = [sys.executable, __file__, str(folder / "corpus"), cores]
            figures = json.loads(subprocess.check_output(command, env=environment))
            rows.append([f"{tokens:,}", cores, cache, *figures])
    print(table(rows, left=0))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
