"""How the time to tag grows with ten times the text: growth.py RUN [CHARACTERS]

Each input is tagged at CHARACTERS (200,000 by default) and at ten times that, by `tag_documents`
and by `padless predict`. A ratio of 10 is linear. Times are this process's CPU time, the best of
three passes, and leave out the loading of the model.
"""

import csv
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from omegaconf import OmegaConf
from splitting import paragraphs

import padless
from padless.shell.config import CONF
from padless.system.notices import show_notices
from padless.system.tables import table
from padless.tagging.commands import predict
from padless.tagging.corpus.download import fetch

PASSES = 3
RUNS = {"flag emoji": "🇳🇴", "opening quotes": "“", "combining marks": "\u0301\u0316", "digits": "1"}


def cpu_seconds(model: str, work: Callable[[padless.Tagger], object]) -> float:
    tagger = padless.load(model)  # A tagger that was used before would have the words cached.
    tagger.tag([["warm", "up"]])
    start = time.process_time()
    work(tagger)
    return time.process_time() - start


def measure(model: str, text: str, folder: Path) -> list[float]:
    """Return the seconds for `tag_documents`, and for `predict` on a text file and a CSV file."""
    (folder / "in.txt").write_text(text, encoding="utf-8")
    # Because of the minus sign, the CSV writer has to tell whether the cell is a number.
    with (folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "text"], [1, "It is short."], [2, f"-{text} ok."]])

    def run_predict(name: str, options: list[str], tagger: padless.Tagger) -> None:
        with patch.object(predict, "open_tagger", return_value=tagger):
            predict.main(
                [f"input={folder / name}", f"output={folder / 'out'}", *options, "workers=1"]
            )

    return [
        cpu_seconds(model, lambda tagger: list(tagger.tag_documents([text]))),
        cpu_seconds(model, partial(run_predict, "in.txt", ["input_format=text", "format=jsonl"])),
        cpu_seconds(model, partial(run_predict, "in.csv", ["format=csv"])),
    ]


def main(model: str, size: int, folder: Path) -> None:
    show_notices(False)
    train = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)["train"]
    prose = "".join(text for text, _ in paragraphs(train))[:size]
    texts = {name: unit * (size // len(unit)) for name, unit in RUNS.items()}
    rows = [["input", "through", "seconds", "10 times the text", "ratio"]]
    for name, text in {"EWT on one line": prose, **texts}.items():
        best = []
        for copies in (1, 10):
            passes = [measure(model, text * copies, folder) for _ in range(PASSES)]
            best.append(map(min, zip(*passes, strict=True)))
        paths = "tag_documents", "predict, text", "predict, CSV cell"
        for path, short, long in zip(paths, *best, strict=True):
            rows.append([name, path, f"{short:.3f}", f"{long:.3f}", f"{long / short:.1f}"])
    print(table(rows, left=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200_000, Path(scratch))
