"""spaCy's `efficiency` tagger, a CNN over hashed features: with_spacy.py train|tag FOLDER [CORES]

`train` runs spaCy's own command with its own config, and prints its seconds and test accuracy.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import spacy
from common import load, report_tagging
from spacy.tokens import Doc, DocBin


def train(folder: str) -> None:
    vocabulary = spacy.blank("en").vocab
    for split in ("train", "val"):
        docs = [Doc(vocabulary, words, tags=tags) for words, tags in load(folder, split)]
        DocBin(docs=docs).to_disk(Path(folder, f"{split}.spacy"))

    def command(line: str) -> None:
        with Path(folder, "spacy.log").open("a") as log:
            arguments = [sys.executable, "-m", "spacy", *line.split()]
            subprocess.run(arguments, cwd=folder, stdout=log, check=True)

    command("init config spacy.cfg --force --pipeline tagger --optimize efficiency")
    start = time.perf_counter()
    command(
        "train spacy.cfg --output spacy --paths.train train.spacy --paths.dev val.spacy "
        "--corpora.train.gold_preproc true --corpora.dev.gold_preproc true"
    )
    seconds = time.perf_counter() - start

    test = load(folder, "test")
    found = tag(spacy.load(Path(folder, "spacy/model-best")), [words for words, _ in test], 1)
    pairs = [pair for a, (_, b) in zip(found, test, strict=True) for pair in zip(a, b, strict=True)]
    print(json.dumps({"seconds": seconds, "accuracy": sum(a == b for a, b in pairs) / len(pairs)}))


def tag(nlp: spacy.Language, sentences: list[list[str]], cores: int) -> list[list[str]]:
    docs = nlp.pipe((Doc(nlp.vocab, words) for words in sentences), batch_size=256, n_process=cores)
    return [[token.tag_ for token in doc] for doc in docs]


if __name__ == "__main__":
    task, folder, *cores = sys.argv[1:]
    if task == "train":
        train(folder)
    else:
        nlp = spacy.load(Path(folder, "spacy/model-best"))
        report_tagging(folder, lambda sentences: tag(nlp, sentences, int(cores[0])))
