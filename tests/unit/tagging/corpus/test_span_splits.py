"""Tests of `TaggingData` on raw text whose entities are given as character spans."""

from pathlib import Path

import pytest
from taggers import write_records

import padless


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_held_out_sentences_are_tokenized_without_looking_at_the_spans():
    records = [{"text": f"The anti{n}EU vote.", "label": [[9, 11, "ORG"]]} for n in range(10)]
    data = padless.TaggingData(write_records(Path("a"), records), val_fraction=0.3)
    (batch,) = data.val_dataloader()
    assert batch.lost_entities == 3 and all(len(tokens) == 4 for tokens in batch.sentences())
    assert {len(sentence.tokens) for sentence in data.splits["train"].corpus} == {5}


def test_a_changed_brat_text_file_is_not_read_from_the_cache():
    Path("a.ann").write_text("T1\tLOC 0 4\tOslo\n")
    for word in ("won", "lost"):
        Path("a.txt").write_text(f"Oslo {word}")
        assert list(padless.TaggingData("a.ann", False).vocabulary.words) == ["oslo", word]
