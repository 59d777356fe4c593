"""Tests of `padless train` on users' own data: unusual files, tag spellings and faulty tags."""

import json
import re
from pathlib import Path

import pytest
from helpers import checkpoint, metrics, refusal, run
from taggers import sample, scores, sentences_of, train, write_columns

import padless

QUICK = "optimizer.lr=0.02", "trainer.max_epochs=3", "data=files"


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_split_may_be_several_files(tmp_path):
    paths = [write_columns(tmp_path / f"{n} é.tsv", sample()[n : n + 180]) for n in (0, 180)]
    splits = f"data.train=[{paths[0]},{paths[1]}]", f"data.val={paths[0]}"
    assert "0 é.tsv, 180 é.tsv: 360 train" in train(tmp_path / "run", "data=files", *splits).out


@pytest.mark.parametrize("name", ["my données, [v2] (1).tsv", "a=b's ${x}.tsv", "2024"])
def test_paths_with_special_characters_work_on_the_command_line(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_columns(tmp_path / name, sample("val"))
    (tmp_path / "names, [1].txt").write_text("the\n")
    folder = "run é, [1] {x}"
    train(folder, "data=files", f"data.train={name}", "vocabulary.gazetteers=names, [1].txt")
    assert run("train", f"resume={folder}", "trainer.max_epochs=2").code == 0
    assert run("evaluate", f"model={folder}", f"input={name}").code == 0


def test_tokens_and_tags_may_be_in_separate_files_matched_by_a_glob():
    Path("parts").mkdir()
    for n, sentences in enumerate([sample("val"), sample("test")]):
        Path(f"parts/{n}.in").write_text("".join(" ".join(s.tokens) + "\n" for s in sentences))
        Path(f"parts/{n}.out").write_text("".join(" ".join(s.tags) + "\n" for s in sentences))
    files = "data.train=parts/*.in", "data.train_tags=parts/*.out"
    result = train("run", "data=files", *files, "data.val=parts/0.in", "data.val_tags=parts/0.out")
    total = len(sample("val")) + len(sample("test"))
    assert f"{total} train" in result.out
    for command in (["inspect"], ["evaluate", "model=run"]):
        shown = run(*command, "input=[parts/0.in,parts/1.in]", "tags_file=parts/*.out").out
        assert re.search(rf"sentences +{total}\n", shown)
    assert "test_tags needs" in refusal("train", "data=files", *files, "data.test_tags=parts/0.out")


def test_a_val_fraction_of_0_trains_without_validation(tmp_path):
    data = write_columns(tmp_path / "train.tsv", sample("val"))
    result = train(tmp_path / "run", "data=files", f"data.train={data}", "data.val_fraction=0")
    assert "50 train sentences" in result.out and (tmp_path / "run/report.html").exists()
    assert all(key.startswith("train/") for key in metrics(tmp_path / "run"))


def test_inspect_and_training_give_the_same_warning(tmp_path):
    path = write_columns(tmp_path / "a", sentences_of("a/N b/V " * 60))
    files = "data=files", f"data.train={path}", f"data.val={path}"
    for result in (run("inspect", f"input={path}"), train(tmp_path / "run", *files)):
        assert "the whole file is one sentence of 120 tokens" in result.err


def test_faults_in_gold_tags_are_reported_and_count_as_errors(tmp_path):
    lines = ["Oslo/B-LOC wins/O"] * 40 + ["in/O Lima/I-LOC"]
    data = write_columns(tmp_path / "a", sentences_of(*lines))
    val = write_columns(tmp_path / "b", sentences_of("Oslo/B-LOC wins/O", "Oslo/B-ORG wins/O"))
    files = "data=files", f"data.train={data}", f"data.val={val}"
    result = train(tmp_path / "run", *files, "trainer.max_epochs=15", "optimizer.lr=0.05")
    assert "train: found 1 tag breaking the BIO scheme" in result.err
    assert "can't be predicted, and count as errors: B-ORG" in result.err
    assert "the train split also contains 2 of the 2 val sentences" in result.err
    assert scores(tmp_path / "run")["val/f1"] == 0.5


def test_a_runs_accuracy_counts_illegal_gold_tags_as_written(tmp_path):
    data = write_columns(tmp_path / "a", sentences_of(*["in/O Oslo/B-LOC"] * 40))
    val = write_columns(tmp_path / "b", sentences_of("in/O Oslo/B-LOC", "in/O Oslo/I-LOC"))
    added = (
        "metrics.mine={_target_: torchmetrics.classification.MulticlassAccuracy, average: micro}"
    )
    files = "data=files", f"data.train={data}", f"data.val={val}"
    train(tmp_path / "run", *files, added, "trainer.max_epochs=15", "optimizer.lr=0.05")
    found, again = scores(tmp_path / "run"), padless.evaluate(tmp_path / "run", val)
    assert (found["val/accuracy"], found["val/mine"], found["val/f1"]) == (0.75, 0.75, 1)
    assert (again["accuracy"], again["f1"]) == (0.75, 1)
    assert again["confusions"] == [{"gold": "I-LOC", "predicted": "B-LOC", "count": 1}]


@pytest.mark.parametrize(("lr", "warns"), [(0.001, True), (0.03, False)])
def test_a_model_that_finds_no_entity_gets_a_warning(lr, warns, tmp_path):
    settings = "trainer.max_epochs=3", f"optimizer.lr={lr}"
    result = train(tmp_path, "data.tag_column=ner", *settings)
    assert ("finds no entity of the val or test data" in result.err) == warns
    assert (metrics(tmp_path)["val/f1"] == 0) == warns


def test_predictions_use_the_tag_scheme_of_the_training_file(tmp_path):
    line = "New/B_LOC York/L_LOC and/O Oslo/U_LOC"
    data = write_columns(tmp_path / "a", sentences_of(*[line] * 40))
    train(
        tmp_path / "run",
        "data=files",
        f"data.train={data}",
        "trainer.max_epochs=15",
        "optimizer.lr=0.05",
    )
    (gold,) = sentences_of(line)
    (tagged,) = padless.load(tmp_path / "run").tag([gold.tokens])
    assert tagged.tags == gold.tags
    assert [(e.type, e.text) for e in tagged.entities] == [("LOC", "New York"), ("LOC", "Oslo")]


@pytest.mark.parametrize(
    ("pattern", "outside"), [("{1}-{0}", "O"), ("{1}_{0}", "-"), ("{0}-{1}", "0"), ("lower", "o")]
)
def test_any_tag_spelling_is_learnt_and_predictions_keep_that_spelling(pattern, outside):
    def respelled(tag):
        if tag == "O":
            return outside
        return tag.lower() if pattern == "lower" else pattern.format(*tag.split("-"))

    sentences = [
        padless.Sentence(s.tokens, [*map(respelled, s.tags)]) for s in sample("train", "ner")
    ]
    write_columns(Path("a"), sentences)
    result = train("run", *QUICK, "data.train=a", "data.test=a")
    tagged = padless.load("run").tag(sentences)
    assert "scheme bio" in result.out and "breaking the" not in result.err
    assert {tag for s in tagged for tag in s.tags} <= {tag for s in sentences for tag in s.tags}
    assert {e.type.upper() for s in tagged for e in s.entities} <= {"PER", "LOC", "ORG"}

    usual = {respelled(tag): tag for s in sample("train", "ner") for tag in s.tags}
    write_columns(Path("gold"), sample("train", "ner"))
    write_columns(
        Path("found"), [padless.Sentence(s.tokens, [usual[t] for t in s.tags]) for s in tagged]
    )
    run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    f1 = json.loads(Path("s.json").read_text())["f1"]
    assert 0.3 < f1 == pytest.approx(metrics("run")["test/f1"])


def test_a_sentence_of_10000_tokens_trains_and_is_tagged_whole(tmp_path):
    long = padless.Sentence(["New", "York", "is", "big"] * 2500, ["B-X", "I-X", "O", "O"] * 2500)
    data = write_columns(tmp_path / "a", [long, *sample("val", "ner")])
    short = write_columns(tmp_path / "b", sample("test", "ner"))
    train(
        tmp_path / "run", "data=files", f"data.train={data}", f"data.val={short}", "model/head=crf"
    )
    assert checkpoint(tmp_path / "run")["progress"]["totals"]["tokens"] == 10_584
    (tagged,) = padless.load(tmp_path / "run").tag([long.tokens])
    assert len(tagged.tags) == 10_000 and all(0 < score <= 1 for score in tagged.scores)
