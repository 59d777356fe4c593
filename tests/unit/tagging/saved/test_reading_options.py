"""Tests of how a saved model reuses the options with which its training file was read."""

import re
from pathlib import Path

import pytest
from taggers import sample_export, tiny_module, write_records

import padless


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_export_with_character_tokens_gives_a_model_that_splits_characters(caplog):
    text = "我住在北京。"
    record = {"text": text, "tokens": [{"text": c} for c in text], "spans": [[3, 5, "LOC"]]}
    data = padless.TaggingData(write_records(Path("a"), [record] * 10))
    (batch,) = data.val_dataloader()
    assert batch.sentences() == [list(text)] and "never found" not in caplog.text
    tiny_module(data).save("model")
    assert padless.load("model").tag_text(text)[0].tokens == list(text)


def test_scoring_a_file_that_lacks_the_models_tag_column_gives_a_notice(caplog):
    row = "1\tOslo\t_\tPROPN\t_\t_\t0\troot\t_\t{}\n\n"
    Path("a").write_text(row.format("NE=B-LOC"))
    Path("b").write_text(row.format("_"))
    tiny_module(padless.TaggingData("a", False, tag_column="misc.NE")).save("model")
    padless.evaluate("model", "b")
    assert "tag_column=misc.NE doesn't fit this file" in caplog.text


def test_a_file_without_the_saved_token_column_name_can_still_be_scored():
    write_records(Path("a"), [{"said": ["Oslo", "won"], "tags": ["PROPN", "VERB"]}])
    Path("b").write_text("Oslo PROPN\nwon VERB\n")
    tiny_module(padless.TaggingData("a", False, token_column="said")).save("model")
    assert padless.evaluate("model", "b") == padless.evaluate("model", "a")


def test_a_tokenizer_function_is_not_saved_and_must_be_passed_again():
    write_records(Path("a"), sample_export("val"))

    def letter_pairs(text):
        return re.findall(r"\S\S?", text)

    data = padless.TaggingData("a", tokenizer=letter_pairs)
    assert max(map(len, data.vocabulary.words)) == 2
    tiny_module(data).save("model")
    with pytest.raises(padless.ConfigError, match="Pass that function as tokenizer="):
        padless.load("model").tag_text("Oslo")
    assert padless.load("model").tag_text("Oslo", tokenizer=letter_pairs)[0].tokens == ["Os", "lo"]
    assert padless.evaluate("model", "a", tokenizer=letter_pairs)["unseen_accuracy"] is not None
