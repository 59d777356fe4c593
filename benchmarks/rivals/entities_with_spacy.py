"""spaCy's `efficiency` NER, by its own command and config: entities_with_spacy.py FOLDER SEED

FOLDER holds each split as JSON: texts with their spans. The test texts' entities are written there.
"""

import json
import subprocess
import sys
from pathlib import Path

import spacy
from common import load
from spacy.tokens import Doc, DocBin

FOLDER, SEED = sys.argv[1:]


def annotated(nlp: spacy.Language, text: str, spans: list) -> Doc:
    """Make spaCy's document. An entity that cuts one of its tokens is marked as unknown."""
    doc = nlp(text)
    exact = [doc.char_span(*span) for span in spans]
    doc.set_ents(filter(None, exact), default="outside")
    unfit = [span for span, found in zip(spans, exact, strict=True) if not found]
    around = {t.i for span in unfit for t in doc.char_span(*span, alignment_mode="expand")}
    missing = [doc[i : i + 1] for i in around if not doc[i].ent_type_]
    doc.set_ents([], missing=missing, default="unmodified")
    return doc


def train() -> spacy.Language:
    nlp = spacy.blank("en")
    for split in ("train", "val"):
        docs = [annotated(nlp, *document) for document in load(FOLDER, split)]
        DocBin(docs=docs).to_disk(Path(FOLDER, f"{split}.spacy"))
    for arguments in (
        "init config spacy.cfg --force --pipeline ner --optimize efficiency",
        f"train spacy.cfg --output spacy-{SEED} --system.seed {SEED} "
        "--paths.train train.spacy --paths.dev val.spacy",
    ):
        command = [sys.executable, "-u", "-m", "spacy", *arguments.split()]
        subprocess.run(command, cwd=FOLDER, check=True, stdout=sys.stderr)
    return spacy.load(Path(FOLDER, f"spacy-{SEED}/model-best"))


if __name__ == "__main__":
    rows = []
    for doc in train().pipe(text for text, _ in load(FOLDER, "test")):
        spans = [[found.start_char, found.end_char, found.label_] for found in doc.ents]
        rows.append(json.dumps({"text": doc.text, "label": spans}) + "\n")
    Path(FOLDER, f"spacy-{SEED}.jsonl").write_text("".join(rows))
