"""Ways to run padless as a user does, and small data to run it on."""

import csv
import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from safetensors.torch import load_file

import padless
from padless.cli import main
from padless.data.collate import Collate
from padless.data.corpus import Corpus
from padless.data.download import SAMPLE
from padless.data.lexicon import Lexicon
from padless.data.vocabulary import Vocabulary
from padless.formats import Sentence, read

ROOT = Path(__file__).parents[1]
IN_THE_CLONE = {"PYTHONPATH": f"{ROOT}/src{os.pathsep}{ROOT}/tests"}
ALL_PACKAGES = {"ALL_PACKAGES": "1"}  # see sitecustomize.py
TINY = [
    "trainer.accelerator=cpu",
    "trainer.max_epochs=1",
    "model.encoder.hidden_size=16",
    "model.embedder.word_size=12",
    "model.embedder.char_size=6",
    "model.embedder.char_filters=10",
    "model.embedder.feature_size=8",
    "model.embedder.pretrained_size=4",
]


TINY_PARTS = {
    "encoder": {"hidden_size": 16},
    "embedder": {
        "word_size": 12,
        "char_size": 6,
        "char_filters": 10,
        "feature_size": 8,
        "pretrained_size": 4,
    },
}


def sample_data(column="upos", **options):
    paths = [SAMPLE / f"{split}.tsv" for split in ("train", "val", "test")]
    return padless.TaggingData(*paths, tag_column=column, **options)


def tiny_module(data, **settings):
    """The model that `TINY` describes."""
    return padless.TaggingModule.for_data(data, **{**TINY_PARTS, "seed": 0, **settings})


def stock_trainer(folder, **options):
    """Lightning's Trainer, with no word on padless, and no more output than the test asks for."""
    import lightning as L

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    usual = {"accelerator": "cpu", "max_epochs": 1, "default_root_dir": folder}
    return L.Trainer(**quiet | usual | options)


def logged(folder, key):
    """One column of the CSV log."""
    with next(Path(folder).rglob("metrics.csv")).open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def train(folder, *overrides):
    """Train a tiny model in this process, and expect it to work."""
    result = run("train", *TINY, *overrides, f"hydra.run.dir={folder}")
    assert result.code == 0, result.err
    return result


def refusal(*arguments):
    """The one message with which a command fails."""
    result = run(*arguments)
    assert result.code == 1
    assert result.err.count("error: ") == 1 and "Traceback" not in result.err
    notes, message = result.err.split("error: ")
    assert "-m" in arguments or all(line.startswith("note: ") for line in notes.splitlines())
    return message


def start(*arguments, cwd, env=None, program=(ROOT / "train.py",)):
    """Start `python train.py` in a process group of its own, as a shell would."""
    return subprocess.Popen(
        [sys.executable, *map(str, [*program, *arguments])],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """Wait for the process, and for every child that holds its output open."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def has_ended(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.1)
    return False


def metrics(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def scores(folder):
    return {key: value for key, value in metrics(folder).items() if not key.startswith("train/")}


def best_weights(folder):
    return load_file(Path(folder) / "model" / "weights.safetensors")


def checkpoint(folder):
    return torch.load(Path(folder) / "checkpoints" / "last.ckpt", weights_only=True)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_same_run(resumed, unbroken):
    for part in ("state_dict", "global_step"):
        assert_identical(checkpoint(resumed)[part], checkpoint(unbroken)[part])
    assert_identical(best_weights(resumed), best_weights(unbroken))
    assert scores(resumed) == scores(unbroken)
    tokens = [checkpoint(folder)["progress"]["totals"]["tokens"] for folder in (resumed, unbroken)]
    assert tokens[0] == tokens[1]


def assert_alike(found, expected):
    """Tagged sentences that differ by rounding alone."""
    for one, other in zip(found, expected, strict=True):
        assert (one.tokens, one.tags) == (other.tokens, other.tags)
        assert one.scores == pytest.approx(other.scores, abs=2e-5)
        for a, b in zip(one.entities, other.entities, strict=True):
            assert vars(a) == vars(b) | {"score": pytest.approx(b.score, abs=2e-5)}
        assert list(one.columns or ()) == list(other.columns or ())
        assert_alike(*((sentence.columns or {}).values() for sentence in (one, other)))


def sample(split="train", column="upos"):
    return list(read(SAMPLE / f"{split}.tsv", tag_column=column))


def sentences_of(*lines):
    """Sentences from lines such as `Oslo/B-LOC wins/O`."""
    pairs = [[word.rsplit("/", 1) for word in line.split()] for line in lines]
    return [Sentence([a for a, _ in row], [b for _, b in row]) for row in pairs]


def write_columns(path, sentences):
    rows = [
        "".join(f"{a}\t{b}\n" for a, b in zip(s.tokens, s.tags, strict=True)) for s in sentences
    ]
    path.write_text("\n".join(rows) + "\n", encoding="utf-8")
    return path


def collate_for(sentences, strategy, vocabulary=None):
    corpus = Corpus.from_sentences(sentences)
    vocabulary = vocabulary or Vocabulary().grown(corpus)
    gold = vocabulary.tags.adopt(corpus.tag_names, corpus.tags, corpus.offsets)
    return Collate(corpus, Lexicon(corpus.words, vocabulary), strategy, gold.tags), vocabulary


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def spans_in(sentences):
    """The entities of sentences with offsets and BIO tags, as `[start, end, type]`."""
    spans = []
    for sentence in sentences:
        assert not sentence.tags[0].startswith("I-")
        for (start, end), tag in zip(sentence.offsets, sentence.tags, strict=True):
            if tag.startswith("B-"):
                spans.append([start, end, tag[2:]])
            elif tag != "O":
                assert tag == f"I-{spans[-1][2]}"
                spans[-1][1] = end
    return spans


def sample_export(split):
    """The sample's entities as doccano exports them, two sentences to a text."""
    records = []
    for number, sentence in enumerate(sample(split, "ner")):
        if number % 2 == 0:
            records.append({"id": number, "text": "", "label": []})
        record, sentence.offsets = records[-1], []
        for token in sentence.tokens:
            record["text"] += " " * token[0].isalnum()
            sentence.offsets.append((len(record["text"]), len(record["text"]) + len(token)))
            record["text"] += token
        record["label"] += spans_in([sentence])
    return records


def write_layers(folder):
    """Short splits with a third column, `odd`, which says whether a word has an odd length."""
    for split, size in {"train": 60, "val": 20}.items():
        rows = ["word\tupos\tner\todd"]
        for sentence in sample(split, ["upos", "ner"])[:size]:
            words = zip(sentence.tokens, *sentence.columns.values(), strict=True)
            rows += [*("\t".join([*word, "NY"[len(word[0]) % 2]]) for word in words), ""]
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return ["data=files", f"data.train={folder}/train.tsv", f"data.val={folder}/val.tsv"]
