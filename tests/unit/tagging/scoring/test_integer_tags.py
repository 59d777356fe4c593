"""Scoring when the gold tags, or the predicted ones, are integers with no names."""

import re
from pathlib import Path

import pytest
from helpers import refusal, run
from taggers import sentences_of, tiny_module, write_columns

import padless
from padless import DataError

NAMED = sentences_of("Ada/B-PER King/I-PER left/O", "Rain/O fell/O")
NUMBERED = sentences_of("Ada/1 King/2 left/0", "Rain/0 fell/0")
NAMES = ["O", "B-PER", "I-PER"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_columns(Path("named"), NAMED)
    write_columns(Path("numbered"), NUMBERED)
    Path("numbers_only").write_text("1 2 0\n0 0\n")


def tagger_of(sentences):
    module = tiny_module(padless.TaggingData(sentences, val=False))
    return padless.Tagger(module.blueprint, module.network)


@pytest.mark.parametrize("gold", ["numbered", NUMBERED])
def test_a_model_with_names_needs_tag_names_for_numbers(gold):
    tagger = tagger_of(NAMED)
    with pytest.raises(DataError, match=r"the tags are numbers.*tag_names="):
        padless.evaluate(tagger, gold)
    assert padless.evaluate(tagger, gold, tag_names=NAMES) == padless.evaluate(tagger, NAMED)
    assert padless.evaluate(tagger, sentences_of("Rain/0 fell/0"))["tokens"] == 2  # 0 means O


def test_a_model_with_numbers_is_scored_on_numbers_only(caplog):
    tagger = tagger_of(NUMBERED)
    with pytest.raises(DataError, match=r"the model's are numbers.*data\.tag_names="):
        padless.evaluate(tagger, NAMED)
    caplog.clear()
    assert "f1" not in padless.evaluate(tagger, NUMBERED) and "tag_names" in caplog.text


@pytest.mark.parametrize(
    ("gold", "predicted"), [("numbered", "named"), ("named", "numbered"), ("named", "numbers_only")]
)
def test_a_file_of_numbers_needs_tag_names_to_be_compared_with_names(gold, predicted):
    command = "evaluate", f"gold={gold}", f"predicted={predicted}"
    message = refusal(*command)
    assert message.startswith("number") and "tag_names=" in message
    assert re.search("f1 +100.00%", run(*command, f"tag_names=[{','.join(NAMES)}]").out)


def test_two_files_of_numbers_are_compared_with_a_hint():
    result = run("evaluate", "gold=numbered", "predicted=numbered")
    assert "100.00%" in result.out and "tag_names=" in result.err
