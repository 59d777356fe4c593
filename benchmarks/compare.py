"""padless against Flair, spaCy and two plain PyTorch loops, on EWT. Run it with `make benchmark`.

Each contestant is a process of its own. They take turns for several rounds, and each ratio is the
median of the rounds' ratios. padless trains through `train.py`, so Lightning's share is included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from omegaconf import OmegaConf

import padless
from padless.config import CONF
from padless.data.download import fetch
from padless.system.cores import available_cores
from padless.system.tables import table

HERE = Path(__file__).resolve().parent
OURS, THEIRS = sys.executable, HERE / ".venv/bin/python"

# Every contestant gets the allocator setting that padless's commands make for themselves.
ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
RATIOS = [
    ("padless", "Flair"),
    ("padless", "textbook loop"),
    ("padless", "careful loop"),
    ("padless, CRF", "padless"),
    ("tagging: padless", "tagging: Flair"),
    ("tagging: padless", "tagging: spaCy"),
    ("tagging: padless", "tagging: spaCy, a process a core"),
]


def run(*command: object) -> str:
    """The last line that a command prints."""
    environment = os.environ | ENVIRONMENT | {"OMP_NUM_THREADS": str(available_cores())}
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout.strip().splitlines()[-1]


def rival(python: object, script: str, *arguments: object) -> float:
    return float(run(python, HERE / "rivals" / script, *arguments))


def train(folder: Path, *overrides: str) -> dict[str, float]:
    folder = Path(tempfile.mkdtemp(dir=folder))
    os.environ["PADLESS_CACHE"] = str(folder / "cache")  # every run reads its files anew
    start = time.perf_counter()
    arguments = *overrides, "trainer.accelerator=cpu", f"hydra.run.dir={folder}"
    run(OURS, HERE.parent / "train.py", *arguments)
    seconds = time.perf_counter() - start
    (folder.parent / "latest").unlink(missing_ok=True)
    (folder.parent / "latest").symlink_to(folder)
    return {"seconds": seconds, **json.loads((folder / "metrics.json").read_text())}


def one_round(folder: Path) -> dict[str, float]:
    def reference(*overrides: str) -> float:
        epoch = "experiment=reference", "trainer.max_epochs=1", "trainer.limit_val_batches=0"
        return train(folder, *epoch, *overrides)["train/tokens_per_second"]

    return {
        "padless, CRF": reference("model/head=crf"),
        "padless": reference(),
        "careful loop": rival(OURS, "loops.py", "careful", folder),
        "textbook loop": rival(OURS, "loops.py", "textbook", folder),
        "Flair": rival(THEIRS, "with_flair.py", "train", folder),
        "tagging: Flair": rival(THEIRS, "with_flair.py", "tag", folder),
        "tagging: spaCy": rival(THEIRS, "with_spacy.py", "tag", folder, 1),
        "tagging: padless": rival(OURS, "with_padless.py", folder, folder / "latest"),
        "tagging: spaCy, a process a core": rival(
            THEIRS, "with_spacy.py", "tag", folder, available_cores()
        ),
    }


def spread(values: list[float], style: str) -> list[str]:
    return [format(median(values), style), f"({min(values):{style}} to {max(values):{style}})"]


def main(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, path in fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus).items():
        rows = [(sentence.tokens, sentence.tags) for sentence in padless.read(path)]
        (folder / f"{split}.json").write_text(json.dumps(rows))

    print("Training spaCy, which takes several minutes", flush=True)
    spacy = json.loads(run(THEIRS, HERE / "rivals/with_spacy.py", "train", folder))
    rounds, fast = [], []
    for number in range(count):
        fast.append(train(folder, "experiment=fast", f"seed={number}"))
        rounds.append(one_round(folder))
        print(f"Round {number + 1} of {count} is done", flush=True)
    results = {"spacy": spacy, "fast": fast, "rounds": rounds}
    (folder / "results.json").write_text(json.dumps(results, indent=2))

    speeds = [[name, *spread([r[name] for r in rounds], ",.0f")] for name in rounds[0]]
    ratios = [[f"{a} / {b}", *spread([r[a] / r[b] for r in rounds], ".2f")] for a, b in RATIOS]
    whole = [
        ["spacy train, seconds", f"{spacy['seconds']:.0f}", ""],
        ["spacy train, test accuracy", f"{spacy['accuracy']:.2%}", ""],
        ["experiment=fast, seconds", *spread([r["seconds"] for r in fast], ".1f")],
        ["experiment=fast, test accuracy", *spread([r["test/accuracy"] for r in fast], ".2%")],
    ]
    print(f"\nReal tokens a second\n{table(speeds)}\n\nRatios\n{table(ratios)}")
    print(f"\nWhole commands\n{table(whole)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/compare"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    main(options.output.resolve(), options.rounds)
