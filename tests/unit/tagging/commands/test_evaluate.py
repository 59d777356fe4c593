"""Tests of `padless evaluate gold=... predicted=...`, which compares two files without a model."""

import json
import re
from pathlib import Path

import pytest
from helpers import ROOT, refusal, run
from taggers import sentences_of, write_columns, write_records

GOLD_SENTENCES = sentences_of(
    "Ada/B-PER King/I-PER left/O Oslo/B-LOC for/O New/B-LOC York/I-LOC City/I-LOC",
    "Rain/O hit/O Ulm/B-LOC and/O Lima/B-LOC",
)
PREDICTED_TAGS = ["B-PER O O B-ORG O B-LOC O B-ORG", "B-PER O O O B-LOC"]
GOLD = ["Ada/B-PER King/I-PER left/O Oslo/B-LOC", "Rain/O fell/O"]


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluate_command(tmp_path, monkeypatch):
    """Return a function that writes GOLD and some predictions, and returns the command to run."""
    monkeypatch.chdir(tmp_path)

    def arguments(*predicted):
        write_columns(tmp_path / "gold", sentences_of(*GOLD))
        write_columns(tmp_path / "predicted", sentences_of(*predicted))
        return "evaluate", "gold=gold", "predicted=predicted", "output=scores.json"

    return arguments


def test_a_predicted_file_is_scored_against_a_gold_file(evaluate_command, tmp_path):
    result = run(*evaluate_command("ADA/B-PER King/O left/O Oslo/I-LOC", "Rain/B-NEW fell/O"))
    scores = json.loads((tmp_path / "scores.json").read_text())
    found = [scores[key] for key in ("accuracy", "precision", "recall", "f1")]
    assert found == [3 / 6, 1 / 3, 1 / 2, 0.4]
    assert scores["per_type"]["LOC"]["f1"] == 1 and scores["per_type"]["NEW"]["support"] == 0
    assert {"gold": "I-PER", "predicted": "O", "count": 1} in scores["confusions"]
    assert "1 token spelled differently" in result.err and "1 tag breaking" in result.err


def test_illegal_tags_count_as_written_for_accuracy_but_are_repaired_for_entities(tmp_path):
    (path,) = (ROOT / "tests").rglob("accuracy_of_illegal_output.txt")
    case = json.loads(path.with_suffix(".expected.json").read_text())
    command = [word.replace("FILE", str(path)) for word in case["command"].split()]
    assert run(*command, f"output={tmp_path}/scores.json").code == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert {key: scores[key] for key in case["scores"]} == case["scores"]
    assert scores["confusions"] == [{"gold": "B-SHIP", "predicted": "I-SHIP", "count": 1}]


def test_different_sentence_breaks_give_a_notice_and_no_error(evaluate_command):
    result = run(*evaluate_command(" ".join(GOLD)))
    assert "100.00%" in result.out and "different places" in result.err


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [
        ([GOLD[0], "Rain/O"], "predicted, line 6"),
        (GOLD[:1], "this file has 4 tokens, but gold has 6"),
    ],
)
def test_a_different_token_count_is_rejected(predicted, cause, evaluate_command):
    assert cause in refusal(*evaluate_command(*predicted))


def test_gold_and_predicted_tags_may_be_in_one_file(tmp_path):
    path = tmp_path / "both"
    path.write_text("Oslo B-LOC B-LOC\nand O O\nLima B-LOC O\n")
    result = run(
        "evaluate", f"gold={path}", f"predicted={path}", "tag_column=2", "predicted_tag_column=3"
    )
    assert "66.67%" in result.out


@pytest.mark.parametrize("by_token", [False, True])
def test_a_file_of_tags_without_tokens_is_scored_and_each_mistake_counts_once(by_token):
    write_columns(Path("gold"), GOLD_SENTENCES)
    content = "\n".join(PREDICTED_TAGS)
    Path("found").write_text(
        content.replace("\n", "\n\n").replace(" ", "\n") if by_token else content
    )
    result = run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    mistakes = json.loads(Path("s.json").read_text())["mistakes"]
    assert mistakes == {"missed": 1, "spurious": 1, "wrong_type": 1, "wrong_edges": 2}
    assert re.search(r"wrong edges +2", result.out) and result.err == ""
    Path("found").write_text(content.replace(" B-ORG\n", "\n").replace("ORG", "PER"))
    assert "found, line 1" in refusal("evaluate", "gold=gold", "predicted=found")


def test_two_files_of_spans_are_compared_by_character_offsets():
    text = "The proEU vote. Rome won."
    write_records(Path("gold"), [{"text": text, "label": [[7, 9, "ORG"], [10, 20, "X"]]}] * 2)
    found = [
        {"text": text, "label": label}
        for label in ([[7, 9, "ORG"], [10, 20, "X"]], [[6, 9, "ORG"]])
    ]
    write_records(Path("found"), found)
    run("evaluate", "gold=gold", "predicted=found", "output=s.json")
    scores = json.loads(Path("s.json").read_text())
    assert (scores["precision"], scores["recall"]) == (2 / 3, 2 / 4)
    assert scores["mistakes"] == {"missed": 1, "spurious": 0, "wrong_type": 0, "wrong_edges": 1}
    for records, cause in [
        (found[:1], "this input has 1 text,"),
        ([found[0], {"text": "No"}], "line 2"),
    ]:
        write_records(Path("found"), records)
        assert cause in refusal("evaluate", "gold=gold", "predicted=found")


def test_a_predicted_file_that_also_has_gold_spans_needs_its_column_named():
    gold = {"note": "Oslo won", "by": "Kim", "label": [[0, 4, "LOC"]]}
    write_records(Path("gold"), [gold])
    write_records(Path("found"), [gold | {"entities": []}])
    command = "evaluate", "gold=gold", "predicted=found", "token_column=note"
    assert "predicted_tag_column=" in refusal(*command)
    assert re.search(r"f1 +0.00%", run(*command, "predicted_tag_column=entities").out)


def test_files_that_spell_their_tags_differently_have_the_same_entities():
    Path("gold").write_text("Ada B-PER\nKing I-PER\nleft O\n")
    Path("found").write_text("Ada PER_B\nKing PER_I\nleft 0\n")
    result = run("evaluate", "gold=gold", "predicted=found")
    assert re.search(r"f1 +100.00%", result.out) and "spelling" in result.err
