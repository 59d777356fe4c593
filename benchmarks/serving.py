"""The speed and memory of `padless predict`, and of a `Tagger` that has just been loaded.

The text is EWT's training paragraphs. The contestants take turns, and each ratio is the median of
the passes' ratios. This runs on Linux only.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = [sys.executable, __file__]


def write_inputs(folder: str) -> None:
    from omegaconf import OmegaConf
    from splitting import paragraphs

    from padless.shell.config import CONF
    from padless.tagging.corpus.download import fetch

    train = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)["train"]
    texts = [text for text, _ in paragraphs(train)]
    # In the larger file each text ends in a new word, so that not every word is in the caches.
    tenfold = [f"{text}Ref{number}" for number, text in enumerate(texts * 10)]
    tables = {"line": ["Time flies like an arrow."], "paragraphs": texts, "tenfold": tenfold}
    for name, rows in tables.items():
        with Path(folder, f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["id", "text"], *enumerate(rows)])


def time_calls(method: str, model: str, folder: str) -> None:
    """Print the seconds for `tag_documents` on all texts, or for `tag` on one sentence."""
    import padless

    with Path(folder, "paragraphs.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    tagger = padless.load(model)
    tagger.tag_text("Import what it needs, lazily.")
    if method == "tag_documents":
        start = time.perf_counter()
        list(tagger.tag_documents(texts))
        print(time.perf_counter() - start)
        return
    sentences = [s.tokens for s in padless.load(model).tag_text("\n\n".join(texts[:700]))]
    start = time.perf_counter()
    for tokens in sentences:
        tagger.tag([tokens])
    print((time.perf_counter() - start) / len(sentences))


def run(command: list[object], **variables: str) -> tuple[float, float]:
    """Return the seconds that a command prints, or else takes, and its largest process in MB."""
    start = time.perf_counter()
    environment = os.environ | variables
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {process.args}")
    return float(printed or time.perf_counter() - start), usage.ru_maxrss / 1024


def cases(options: argparse.Namespace, folder: str) -> dict[str, dict[str, tuple]]:
    """Return each measure's contestants, each as a command and its environment variables."""
    checkouts = {"padless": ROOT} | ({"other checkout": options.against} if options.against else {})
    paths = {name: {"PYTHONPATH": f"{checkout}/src"} for name, checkout in checkouts.items()}
    found = {}
    for size in ("line", "paragraphs", "tenfold"):
        source, target = f"{folder}/{size}.csv", f"{folder}/out.jsonl"
        arguments = f"model={options.model}", f"input={source}", f"output={target}"
        predict = [sys.executable, "-m", "padless", "predict", *arguments]
        contestants = {name: (predict, path) for name, path in paths.items()}
        if size != "line":
            contestants["padless, workers=1"] = [*predict, "workers=1"], paths["padless"]
        for processes in (1, 2) if options.spacy and size != "tenfold" else ():
            rival = ROOT / "benchmarks/rivals/documents_with_spacy.py"
            command = [sys.executable, rival, options.spacy, source, target, processes]
            contestants[f"spaCy, {processes} process(es)"] = command, {}
        found[f"predict, {size}"] = contestants
    for method, threads in [("tag_documents", {"OMP_NUM_THREADS": "1"}), ("tag", {})]:
        command = [*SCRIPT, "time_calls", method, options.model, folder]
        found[method] = {name: (command, path | threads) for name, path in paths.items()}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder, such as that of experiment=small")
    parser.add_argument("--against", help="another checkout, with its kernels built")
    parser.add_argument("--spacy", help="a spaCy tagger, such as runs/compare/spacy/model-best")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--only", default="", help="the start of the measures' names")
    options = parser.parse_args()
    print(f"{'':45}{'seconds':>10}{'peak MB':>10}   times padless's seconds (range)")
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts at its parent's, so this process imports nothing large.
        run([*SCRIPT, "write_inputs", folder])
        for measure, contestants in cases(options, folder).items():
            if not measure.startswith(options.only):
                continue
            passes = [
                {name: run(command, **env) for name, (command, env) in contestants.items()}
                for _ in range(options.passes)
            ]
            for name in contestants:
                seconds, memory = map(median, zip(*(found[name] for found in passes), strict=True))
                ratios = [found[name][0] / found["padless"][0] for found in passes]
                spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                label = f"{measure}: {name}"
                print(f"{label:45}{seconds:10.3g}{memory:10.0f}   {spread}", flush=True)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (write_inputs, time_calls)}
    if sys.argv[1:] and sys.argv[1] in steps:
        steps[sys.argv[1]](*sys.argv[2:])
    else:
        main()
