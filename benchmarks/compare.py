"""padless against python-crfsuite, spaCy and ONNX Runtime on EWT, then `steps.py`: make benchmark

Each contestant is a process of its own. They take short turns, and a ratio is the median of the
passes' ratios. The models stay in the output folder, so a part can be run again by itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from omegaconf import OmegaConf
from rivals.common import HERE, THEIR_PYTHON, Contestant, load

import padless
from padless.data.sampler import SAMPLERS
from padless.shell.config import CONF
from padless.system.cores import available_cores
from padless.system.tables import table
from padless.tagging.corpus.download import fetch

OUR_PYTHON, ROOT, CORES = sys.executable, HERE.parents[1], available_cores()
RECIPES = {
    "fast, one epoch": ["experiment=fast", "trainer.max_epochs=1"],
    **{name: [f"experiment={name}"] for name in ("fast", "small", "reference")},
}
PASSES, MOST_SECONDS = 10, 40  # A contestant stops after ten passes, or once it has used 40 s.
TURN = 200  # the sentences in one turn, when each sentence is tagged by a call of its own
RATIOS = [
    ("padless small", "crfsuite"),
    ("padless small", "crfsuite/a process a core"),
    ("padless small", "crfsuite/the same, no probabilities"),
    ("padless small/one thread", "crfsuite"),
    ("padless fast", "crfsuite"),
    ("padless reference", "crfsuite"),
    ("padless reference", "spaCy"),
    ("padless reference", "spaCy/a process a core"),
    ("padless reference", "padless reference/other checkout"),
]


def spread(values: object, style: str) -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def train(folder: Path, name: str) -> tuple[float, float]:
    """Train a recipe. Return the seconds of the whole command, and its dev accuracy."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        overrides = *RECIPES[name], "trainer.accelerator=cpu", f"hydra.run.dir={scratch}/run"
        command, start = [OUR_PYTHON, ROOT / "train.py", *overrides], time.perf_counter()
        # With an empty cache, the time includes reading the corpus.
        environment = os.environ | {"PADLESS_CACHE": f"{scratch}/cache"}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - start
        if (folder / name).exists():
            (folder / name).rename(f"{scratch}/older")
        Path(scratch, "run").rename(folder / name)
    return seconds, json.loads((folder / name / "metrics.json").read_text())["val/accuracy"]


def training(folder: Path, _: Path | None) -> None:
    if not (folder / "spacy.json").exists():
        print("Training spaCy, which takes up to half an hour, and is kept for the next time")
        spacy = Contestant(THEIR_PYTHON, "with_spacy.py", folder, 1)
        (folder / "spacy.json").write_text(json.dumps(spacy("train")))
        spacy.close()
    curve = json.loads((folder / "spacy.json").read_text())
    crfsuite = Contestant(THEIR_PYTHON, "with_crfsuite.py", folder, 1)
    runs = {"crfsuite": (crfsuite("train"), crfsuite("accuracy", "val"))}
    crfsuite.close()
    runs |= {f"padless {name}": train(folder, name) for name in RECIPES}
    runs["spaCy, at its best"] = max(curve, key=lambda point: point[1])

    rows = [["", "dev accuracy", "seconds", "spaCy's seconds to that accuracy"]]
    for name, (seconds, accuracy) in runs.items():
        theirs = next((f"{when:.0f}" for when, score in curve if score >= accuracy), "never")
        rows.append([name, f"{accuracy:.2%}", f"{seconds:.0f}", theirs])
    print(f"\nTraining to an accuracy\n{table(rows)}")


def taggers(folder: Path, against: Path | None) -> dict[str, Contestant]:
    """Start each tagger in a process. A key is the model's name, then a slash and any variant."""

    def ours(recipe: str, *more: str, **variables: str) -> Contestant:
        return Contestant(
            OUR_PYTHON, "with_padless.py", folder, folder / recipe, *more, **variables
        )

    def theirs(name: str, *arguments: object) -> Contestant:
        return Contestant(THEIR_PYTHON, f"with_{name}.py", folder, *arguments)

    contestants = {
        "padless small": ours("small"),
        "padless small/one thread": ours("small", OMP_NUM_THREADS="1"),
        "padless fast": ours("fast"),
        "padless reference": ours("reference"),
        "padless reference/no compiler": ours("reference", "no-compiler"),
        "crfsuite": theirs("crfsuite", 1),
        "crfsuite/a process a core": theirs("crfsuite", CORES),
        "crfsuite/the same, no probabilities": theirs("crfsuite", CORES, "tags-alone"),
        "spaCy": theirs("spacy", 1),
        "spaCy/a process a core": theirs("spacy", CORES),
    }
    if against:
        source = str(against.resolve() / "src")
        contestants["padless reference/other checkout"] = ours("reference", PYTHONPATH=source)
    return contestants


def race(contestants: dict[str, Contestant], bounds: list[int], at_once: bool) -> dict[str, list]:
    """Return the seconds of each pass over the text. Every pass starts with an empty cache."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(PASSES):
        running = {n: c for n, c in contestants.items() if sum(seconds[n]) < MOST_SECONDS}
        for name, contestant in running.items():
            contestant("start_anew")
            seconds[name].append(0)
        for first, end in pairwise(bounds):
            for name, contestant in running.items():
                seconds[name][-1] += contestant.turn("seconds_for", first, end, at_once)
    return seconds


def tagging(folder: Path, against: Path | None) -> None:
    if not (folder / "reference").exists():
        sys.exit(f"{folder} has no models yet: run --only training first")
    contestants = taggers(folder, against)
    accuracy = {name: contestant("accuracy", "test") for name, contestant in contestants.items()}
    text = load(folder, "val") + load(folder, "test")
    tokens, count = sum(len(words) for words, _ in text), len(text)
    bulk = race(contestants, [0, count], at_once=True)
    single = race(contestants, [*range(0, count, TURN), count], at_once=False)
    for contestant in contestants.values():
        contestant.close()

    rows = [["", "test accuracy", "tokens a second, in bulk", "ms, one sentence a call", "passes"]]
    points: dict[str, list] = {}
    for name in contestants:
        speeds, ms = tokens / np.array(bulk[name]), 1000 * np.array(single[name]) / count
        passes = f"{len(speeds)}, {len(ms)}"
        rows.append(
            [name, f"{accuracy[name]:.2%}", spread(speeds, ",.0f"), spread(ms, ".2f"), passes]
        )
        point = {"bulk": median(speeds), "single": tokens / median(single[name])}
        points.setdefault(name.split("/")[0], []).append(point | {"accuracy": accuracy[name]})
    ratios = [["times as fast", "in bulk", "one sentence a call"]]
    for ours, theirs in (pair for pair in RATIOS if pair[1] in contestants):
        modes = [zip(seconds[theirs], seconds[ours], strict=False) for seconds in (bulk, single)]
        found = [spread([a / b for a, b in passes], ".2f") for passes in modes]
        ratios.append([f"{ours} against {theirs}", *found])
    print(f"\nTagging {tokens:,} tokens, from an empty cache in each pass. Unless a row says")
    print(f"otherwise, padless has {CORES} threads, and a rival has one.")
    print(f"{table(rows)}\n\n{table(ratios)}")
    (folder / "tagging.json").write_text(json.dumps(points, indent=2))
    subprocess.run([THEIR_PYTHON, HERE / "plot.py", folder], check=True)
    print(f"\nThe plot is {folder / 'tagging.svg'}")


def layer(folder: Path, _: Path | None) -> None:
    ways = {
        "the tagger's layer": Contestant(OUR_PYTHON, "layers.py", "compiled"),
        "padless.nn.LSTM": Contestant(OUR_PYTHON, "layers.py", "padless"),
        "ONNX Runtime": Contestant(THEIR_PYTHON, "layers.py", "onnx"),
        "padded nn.LSTM": Contestant(OUR_PYTHON, "layers.py", "padded"),
    }
    for way in ways.values():
        way("seconds_for", [[1]])  # Wait until all have started, before any is timed.
    lengths = np.array([len(words) for words, _ in load(folder, "val") + load(folder, "test")])
    rows = [["batches", "", "tokens a second", "times ONNX Runtime"]]
    for name, size in ("bucket", 32), ("random", 32), ("random", 1):
        batches = [lengths[batch].tolist() for batch in SAMPLERS[name](lengths, None, size)]
        seconds = {way: np.zeros(PASSES) for way in ways}
        for number, share in np.ndindex(PASSES, 4):
            for way, contestant in ways.items():
                seconds[way][number] += contestant.turn("seconds_for", batches[share::4])
        for way, spent in seconds.items():
            ratios = spread(seconds["ONNX Runtime"] / spent, ".2f")
            rows.append([f"{name}, {size}", way, f"{lengths.sum() / median(spent):,.0f}", ratios])
    for way in ways.values():
        way.close()
    print(f"\nOne layer, forwards only\n{table(rows, left=2)}")


def steps(folder: Path, _: Path | None) -> None:
    subprocess.run([OUR_PYTHON, ROOT / "benchmarks/steps.py"], check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, tagging, layer, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--output", type=Path, default=Path("runs/compare"))
    parser.add_argument("--against", type=Path, help="another checkout, to tag with as well")
    options = parser.parse_args()
    output = options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    for split, path in fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus).items():
        pairs = [(sentence.tokens, sentence.tags) for sentence in padless.read(path)]
        (output / f"{split}.json").write_text(json.dumps(pairs))
    os.environ["OMP_NUM_THREADS"] = str(CORES)
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.only:
        parts[name](output, options.against)
