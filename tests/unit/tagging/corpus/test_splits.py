"""The bundled sample data, and holding out a validation set."""

import pytest
from corpus_loading import data_config, load_splits
from taggers import sample, write_columns


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_sample_has_distinct_sentences_of_1_to_60_tokens_and_17_tags():
    sentences = [s for split in ("train", "val", "test") for s in sample(split)]
    lengths = [len(sentence.tokens) for sentence in sentences]
    assert len({tuple(sentence.tokens) for sentence in sentences}) == len(sentences) >= 400
    assert (min(lengths), max(lengths)) == (1, 60)
    assert len({tag for sentence in sample() for tag in sentence.tags}) == 17


def test_split_seed_determines_the_held_out_validation_set(tmp_path):
    config = data_config(train=write_columns(tmp_path / "all.tsv", sample()))
    splits = load_splits(config)
    assert [len(corpus) for corpus in splits.values()] == [324, 36]
    together = [*splits["train"], *splits["val"]]
    assert sorted((s.tokens, s.tags) for s in together) == sorted(
        (s.tokens, s.tags) for s in sample()
    )
    assert set(splits["train"].words) == {token for s in splits["train"] for token in s.tokens}
    assert list(load_splits(config)["val"]) == list(splits["val"])
    assert list(load_splits(config | {"split_seed": 1})["val"]) != list(splits["val"])
