"""What many entity types cost: python benchmarks/many_tags.py

EWT's runs of proper nouns stand in for entities, with a type made up from the first word. The
default model trains for two epochs. The taggers then take turns on the dev and test text, each time
with an empty cache.
"""

import json
import subprocess
import sys
import tempfile
import time
import zlib
from itertools import groupby
from pathlib import Path
from statistics import median

from omegaconf import OmegaConf

import padless
from padless.shell.config import CONF
from padless.system.allocator import keep_freed_memory
from padless.system.tables import table
from padless.tagging.corpus.download import fetch

# The number of entity types, and the head. With 0 types, the tags are parts of speech.
MODELS = [(0, "softmax"), (4, "softmax"), (250, "softmax"), (4, "crf"), (250, "crf")]
PASSES = 10


def with_types(sentence: padless.Sentence, types: int) -> list[str]:
    """Return BIO tags in which each run of proper nouns is an entity of one of `types` types."""
    tags: list[str] = []
    for is_name, run in groupby(sentence.tags, "PROPN".__eq__):
        kind, count = zlib.crc32(sentence.tokens[len(tags)].encode()) % types, len([*run])
        tags += [f"B-T{kind}", *[f"I-T{kind}"] * (count - 1)] if is_name else ["O"] * count
    return tags


def peak_megabytes(*arguments: str) -> str:
    """Run a padless command, and return the peak memory of its largest process."""
    # A child's peak starts at its parent's, so a small process in between starts the command.
    program = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, "-m", "padless", *arguments]
    peak = int(subprocess.check_output(command))
    return f"{peak / (1e6 if sys.platform == 'darwin' else 1e6 / 1024):.0f}"


def train(folder: Path, splits: dict[str, list], types: int, head: str) -> list[str]:
    """Train a model. Return the peak MB of training with its report, and of `predict`."""
    folder.mkdir()
    for split, sentences in splits.items():
        rows = [
            {"tokens": s.tokens, "tags": with_types(s, types) if types else s.tags}
            for s in sentences
        ]
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = [f"data.{split}={folder}/{split}.jsonl" for split in splits]
    settings = f"model/head={head}", "trainer.max_epochs=2", "trainer.accelerator=cpu"
    training = peak_megabytes(
        "train", "data=files", *files, *settings, f"hydra.run.dir={folder}/run"
    )
    if not (folder / "run/report.html").exists():
        sys.exit("the run wrote no report")
    return [
        training,
        peak_megabytes("predict", f"model={folder}/run", f"input={folder}/train.jsonl"),
    ]


def main(folder: Path) -> None:
    paths = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)
    splits = {split: list(padless.read(path)) for split, path in paths.items()}
    memory = [train(folder / str(n), splits, *model) for n, model in enumerate(MODELS)]

    keep_freed_memory()
    text = [sentence.tokens for sentence in splits["val"] + splits["test"]]
    speeds: list[list[float]] = [[] for _ in MODELS]
    entities = [0] * len(MODELS)
    for _ in range(PASSES):
        for number, found in enumerate(speeds):
            tagger = padless.load(folder / f"{number}/run")
            start = time.perf_counter()
            tagged = tagger.tag(text)
            found.append(sum(map(len, text)) / (time.perf_counter() - start))
            entities[number] = sum(len(sentence.entities) for sentence in tagged)
            del tagged  # Otherwise garbage collection would scan it while the next tagger is timed.

    rows = [
        [
            "types",
            "head",
            "entities",
            "tokens a second",
            "/ plain",
            "/ 4 types",
            "train MB",
            "predict MB",
        ]
    ]
    for (types, head), count, found, peaks in zip(MODELS, entities, speeds, memory, strict=True):
        ratios = [median(a / b for a, b in zip(found, by, strict=True)) for by in speeds[:2]]
        shown = f"{median(found):,.0f}", *(f"{ratio:.2f}" for ratio in ratios), *peaks
        rows.append([str(types or "plain"), head, str(count), *shown])
    print(table(rows, left=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
