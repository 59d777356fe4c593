"""spaCy's whole pipeline, from CSV to JSON Lines: documents_with_spacy.py MODEL IN OUT PROCESSES

It writes what `padless predict` does, but for probabilities. Its sentences come from punctuation,
which is spaCy's fastest way. PyTorch is hidden, as spaCy would spend seconds on importing it.
"""

import csv
import json
import sys
from itertools import islice
from multiprocessing import Pool
from pathlib import Path

sys.modules["torch"] = None

import spacy  # noqa: E402

MODEL, SOURCE, TARGET, PROCESSES = sys.argv[1:]
nlp = spacy.load(MODEL)
nlp.add_pipe("sentencizer")


def json_lines(rows: list[dict]) -> str:
    lines = []
    for row, doc in zip(rows, nlp.pipe(row["text"] for row in rows), strict=True):
        row["tokens"] = [token.text for token in doc]
        row["tags"] = [token.tag_ for token in doc]
        row["offsets"] = [(token.idx, token.idx + len(token)) for token in doc]
        row["sentences"] = [(sentence.start, sentence.end) for sentence in doc.sents]
        lines.append(json.dumps(row, ensure_ascii=False) + "\n")
    return "".join(lines)


if __name__ == "__main__":
    with Path(SOURCE).open(newline="") as source, Path(TARGET).open("w") as target:
        rows = csv.DictReader(source)
        batches = iter(lambda: list(islice(rows, 32)), [])
        # A pool is faster than spaCy's own `n_process`, which sends every Doc back.
        map_batches = Pool(int(PROCESSES)).imap if PROCESSES != "1" else map
        target.writelines(map_batches(json_lines, batches))
