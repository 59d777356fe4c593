"""The speed and memory of `padless predict`, and of a `Tagger` that has just been loaded.

The text is EWT's training paragraphs or, for `tag`, its dev and test sentences. Contestants take
turns, and each ratio is the median of the passes' ratios. This runs on Linux only.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from rivals.common import Contestant

ROOT = Path(__file__).resolve().parents[1]
# The methods of `Tagger` that calls_with_padless.py times, and each one's environment variables.
METHODS = {"tag_documents": {"OMP_NUM_THREADS": "1"}, "tag": {}}
TURNS = 20  # A pass over a method's input is cut into this many turns.


def write_inputs(folder: str) -> None:
    from omegaconf import OmegaConf
    from splitting import paragraphs

    from padless import read
    from padless.shell.config import CONF
    from padless.tagging.corpus.download import fetch

    paths = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)
    texts = [text for text, _ in paragraphs(paths["train"])]
    sentences = [sentence.tokens for split in ("val", "test") for sentence in read(paths[split])]
    Path(folder, "calls.json").write_text(json.dumps({"texts": texts, "sentences": sentences}))
    # In the larger file each text ends in a new word, so that not every word is in the caches.
    tenfold = [f"{text}Ref{number}" for number, text in enumerate(texts * 10)]
    tables = {"line": ["Time flies like an arrow."], "paragraphs": texts, "tenfold": tenfold}
    for name, rows in tables.items():
        with Path(folder, f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["id", "text"], *enumerate(rows)])


def run(command: list[object], **variables: str) -> tuple[float, float]:
    """Return a command's seconds, and the peak memory of its largest process in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {process.args}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def commands(size: str, options: argparse.Namespace, folder: str) -> dict[str, tuple]:
    """Return each contestant's command that tags a table, and its environment variables."""
    source, target = f"{folder}/{size}.csv", f"{folder}/out.jsonl"
    arguments = f"model={options.model}", f"input={source}", f"output={target}"
    predict = [sys.executable, "-m", "padless", "predict", *arguments]
    found = {name: (predict, path) for name, path in import_paths(options).items()}
    if size != "line":
        found["padless, workers=1"] = [*predict, "workers=1"], found["padless"][1]
    for processes in (1, 2) if options.spacy else ():
        rival = ROOT / "benchmarks/rivals/documents_with_spacy.py"
        command = [sys.executable, rival, options.spacy, source, target, processes]
        found[f"spaCy, processes={processes}"] = command, {}
    return found


def import_paths(options: argparse.Namespace) -> dict[str, dict[str, str]]:
    checkouts = {"padless": ROOT, "other checkout": options.against}
    return {name: {"PYTHONPATH": f"{path}/src"} for name, path in checkouts.items() if path}


def one_pass(measure: str, options: argparse.Namespace, folder: str) -> dict[str, tuple]:
    """Return each contestant's seconds and peak memory. The memory of a method isn't measured."""
    if measure not in METHODS:
        contestants = commands(measure, options, folder).items()
        return {name: run(command, **variables) for name, (command, variables) in contestants}
    arguments = sys.executable, "calls_with_padless.py", options.model, folder
    paths = import_paths(options)
    taggers = {name: Contestant(*arguments, **paths[name], **METHODS[measure]) for name in paths}
    for tagger in taggers.values():
        tagger("warm_up")
    turns = [[tagger.turn(measure, n, TURNS) for tagger in taggers.values()] for n in range(TURNS)]
    for tagger in taggers.values():
        tagger.close()
    totals = map(sum, zip(*turns, strict=True))
    return {name: (seconds, math.nan) for name, seconds in zip(taggers, totals, strict=True)}


def main() -> None:
    measures = ["line", "paragraphs", "tenfold", *METHODS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder, such as that of experiment=small")
    parser.add_argument("--against", help="another checkout, with its kernels built")
    parser.add_argument("--spacy", help="a spaCy tagger, such as runs/compare/spacy/model-best")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    options = parser.parse_args()
    print(f"{'':36}{'seconds':>10}{'peak MB':>10}   times padless's seconds (range)")
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts at its parent's, so this process imports nothing large.
        run([sys.executable, __file__, "--write-inputs", folder])
        for measure in options.only:
            passes = [one_pass(measure, options, folder) for _ in range(options.passes)]
            for name in passes[0]:
                seconds, memory = map(median, zip(*(found[name] for found in passes), strict=True))
                ratios = [found[name][0] / found["padless"][0] for found in passes]
                spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                label = f"{measure}: {name}"
                print(f"{label:36}{seconds:10.3g}{memory:10.0f}   {spread}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write-inputs"]:
        write_inputs(sys.argv[2])
    else:
        main()
