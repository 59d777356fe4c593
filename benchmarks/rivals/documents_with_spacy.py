"""spaCy's whole pipeline, from CSV to JSON Lines: documents_with_spacy.py MODEL IN OUT PROCESSES

It writes what `padless predict` does, but for probabilities. Its sentences come from punctuation,
which is spaCy's fastest way. PyTorch is hidden, as spaCy would spend seconds on importing it.
"""

import csv
import json
import sys
from pathlib import Path

sys.modules["torch"] = None

import spacy  # noqa: E402

if __name__ == "__main__":
    model, source, target, processes = sys.argv[1:]
    nlp = spacy.load(model)
    nlp.add_pipe("sentencizer")
    with Path(source).open(newline="") as rows, Path(target).open("w") as output:
        texts = ((row["text"], row) for row in csv.DictReader(rows))
        for doc, row in nlp.pipe(texts, as_tuples=True, n_process=int(processes), batch_size=64):
            row["tokens"] = [token.text for token in doc]
            row["tags"] = [token.tag_ for token in doc]
            row["offsets"] = [(token.idx, token.idx + len(token)) for token in doc]
            row["sentences"] = [(sentence.start, sentence.end) for sentence in doc.sents]
            print(json.dumps(row, ensure_ascii=False), file=output)
