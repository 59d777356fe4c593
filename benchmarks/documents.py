"""`padless predict` on a table of documents, and on ten times as many: documents.py RUN

The documents are EWT's paragraphs, repeated, and each ends in a new word. This runs on Linux only.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from omegaconf import OmegaConf
from splitting import paragraphs

from padless.shell.config import CONF
from padless.system.tables import table
from padless.tagging.corpus.download import fetch

SIZES, PASSES = (1, 10_000, 100_000), 3  # A single document shows the start-up time.


def measure(model: str, path: Path) -> tuple[float, float]:
    """Return the whole command's seconds, and its peak memory in MB."""
    arguments = "predict", f"model={model}", f"input={path}", f"output={path}.csv"
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "padless", *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("padless predict failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(model: str, folder: Path) -> None:
    train = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)["train"]
    texts = [text for text, _ in paragraphs(train)]
    for size in SIZES:
        with (folder / str(size)).open("w", newline="", encoding="utf-8") as file:
            rows = ([n, f"{text}Ref{n}"] for n, text in enumerate(islice(cycle(texts), size)))
            csv.writer(file).writerows([["id", "text"], *rows])
    passes = [[measure(model, folder / str(size)) for size in SIZES] for _ in range(PASSES)]
    shown = [["documents", "seconds", "peak MB"]]
    for size, found in zip(SIZES, zip(*passes, strict=True), strict=True):
        seconds, memory = map(median, zip(*found, strict=True))
        shown.append([f"{size:,}", f"{seconds:.1f}", f"{memory:.0f}"])
    print(table(shown, left=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
