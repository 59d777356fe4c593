"""`data=ncbi_disease` against spaCy's `efficiency` NER, both from the raw text of the test split.

Each trains at its defaults on the same files, once for each seed given (entities.py 0 1 2), and is
scored by `padless evaluate`. This needs the rivals' environment: make benchmarks/.venv/installed.
Runs that are in the folder already are kept.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean

from omegaconf import OmegaConf
from rivals.common import HERE, THEIR_PYTHON

from padless.shell.config import CONF
from padless.system.tables import table
from padless.tagging.corpus.download import fetch
from padless.tagging.formats import FileSource

FOLDER = Path("runs/entities")


def call(*command: object) -> None:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), env=environment, stdout=sys.stderr, check=True)


def padless(*arguments: object) -> None:
    call(sys.executable, "-m", "padless", *arguments)


def main(seeds: list[str]) -> None:
    paths = fetch(OmegaConf.load(CONF / "data/ncbi_disease.yaml").corpus)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for split, path in paths.items():
        documents = [[document.text, document.spans] for document in FileSource(path).documents()]
        (FOLDER / f"{split}.json").write_text(json.dumps(documents))

    scores: dict[str, list[dict]] = {"padless": [], "spacy": []}
    for seed in seeds:
        run, theirs = FOLDER / f"run-{seed}", FOLDER / f"spacy-{seed}.jsonl"
        if not (run / "metrics.json").exists():
            padless("train", "data=ncbi_disease", f"seed={seed}", f"hydra.run.dir={run}")
        padless(
            "predict",
            f"model={run}",
            f"input={paths['test']}",
            f"output={FOLDER}/padless-{seed}.jsonl",
        )
        if not theirs.exists():
            call(THEIR_PYTHON, HERE / "entities_with_spacy.py", FOLDER, seed)
        for name, found in scores.items():
            files = f"gold={paths['test']}", f"predicted={FOLDER}/{name}-{seed}.jsonl"
            padless("evaluate", *files, f"output={FOLDER}/scores.json")
            found.append(json.loads((FOLDER / "scores.json").read_text()))

    rows = [["", "precision", "recall", "F1", "F1 of each seed"]]
    for name, found in scores.items():
        means = (mean(each[rate] for each in found) for rate in ("precision", "recall", "f1"))
        seeds = ", ".join(f"{100 * each['f1']:.2f}" for each in found)
        rows.append([name, *(f"{100 * value:.2f}" for value in means), seeds])
    print(table(rows))


if __name__ == "__main__":
    main(sys.argv[1:] or ["0"])
