"""spaCy's `efficiency` tagger, a CNN over hashed features: with_spacy.py FOLDER PROCESSES

It gives no probabilities, and keeps the words that it has met, both of which favour it.
"""

import re
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import spacy
from common import in_processes, load, serve_tagging
from spacy.tokens import Doc, DocBin

FOLDER, PROCESSES = sys.argv[1:]
SCORE_ROW = re.compile(r"(?:\s*[\d.]+\s){4}\s*([\d.]+)\s")  # epoch, step, two losses, TAG_ACC


def train() -> list[list[float]]:
    """spaCy's own command with its own config. Returns the seconds and the score of each check."""
    vocabulary = spacy.blank("en").vocab
    for split in ("train", "val"):
        docs = [Doc(vocabulary, words, tags=tags) for words, tags in load(FOLDER, split)]
        DocBin(docs=docs).to_disk(Path(FOLDER, f"{split}.spacy"))

    command = [sys.executable, "-u", "-m", "spacy"]
    configure = "init config spacy.cfg --force --pipeline tagger --optimize efficiency"
    subprocess.run(command + configure.split(), cwd=FOLDER, capture_output=True, check=True)
    fit = (
        "train spacy.cfg --output spacy --paths.train train.spacy --paths.dev val.spacy "
        "--corpora.train.gold_preproc true --corpora.dev.gold_preproc true"
    )
    start, curve = time.perf_counter(), []
    with subprocess.Popen(
        command + fit.split(), cwd=FOLDER, stdout=subprocess.PIPE, text=True
    ) as run:
        for row in filter(None, map(SCORE_ROW.match, run.stdout)):
            curve.append([time.perf_counter() - start, float(row[1]) / 100])
    if run.returncode:
        sys.exit("spacy train failed")
    return curve


@cache
def model() -> spacy.Language:
    return spacy.load(Path(FOLDER, "spacy/model-best"))


def tag(sentences: list[list[str]]) -> list[tuple[list[str], list[float]]]:
    nlp = model()
    docs = [Doc(nlp.vocab, words) for words in sentences]
    tagged = nlp.pipe(docs, batch_size=len(docs)) if docs[1:] else map(nlp, docs)
    return [([token.tag_ for token in doc], []) for doc in tagged]


if __name__ == "__main__":
    tagger = in_processes(tag, int(PROCESSES))
    serve_tagging(FOLDER, lambda: tagger, train=train)
