"""Time the loading of ever longer gazetteers. If that is linear, the last column is constant.

The names are made up: two words each, all distinct, and a fifth of them with a comma.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from padless.system.tables import table
from padless.tagging.corpus.gazetteers import label_gazetteer_files, read_gazetteers


def seconds_to_load(path: Path, count: int) -> float:
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (count, 2, 7), np.uint8)
    with path.open("w") as file:
        for number, pair in enumerate(letters):
            gap = " " if number % 5 else ", "
            print(gap.join(word.tobytes().decode().title() for word in pair), file=file)
    start = time.perf_counter()
    read_gazetteers(label_gazetteer_files([path]))
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path, rows = Path(scratch, "names.txt"), [["names", "seconds", "microseconds a name"]]
        seconds_to_load(path, 10)  # This warm-up imports the tokenizer.
        for count in (10_000, 100_000, 1_000_000):
            seconds = seconds_to_load(path, count)
            rows.append([f"{count:,}", f"{seconds:.2f}", f"{1e6 * seconds / count:.1f}"])
    print(table(rows, left=0))
