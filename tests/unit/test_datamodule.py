"""Tests of `TaggingData` and its batches, without a module or a Trainer."""

import gzip
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch.utilities import move_data_to_device
from taggers import (
    collate_for,
    decode_batches,
    sample,
    sample_data,
    sample_pairs,
    tiny_module,
    write_columns,
)
from torch_calls import RecordTorchCalls

import padless
from padless import ConfigError, DataError, TaggingData, read
from padless.strategies import Pack

UPOS_AND_NER = ["upos", "ner"]


def test_files_lists_and_arrays_of_the_same_sentences_give_the_same_batches(tmp_path):
    whole = write_columns(tmp_path / "whole.tsv", sample())
    halves = [write_columns(tmp_path / f"{n}.tsv", sample()[n : n + 180]) for n in (0, 180)]
    arrays = [tuple(map(np.array, pair)) for pair in sample_pairs("train")]
    splits = [whole, str(whole), halves, sample(), sample_pairs("train"), arrays, read(whole)]
    first, *others = [
        decode_batches(TaggingData(split, False).train_dataloader()) for split in splits
    ]
    assert sorted(first) == sorted(sample_pairs("train"))
    assert all(other == first for other in others)


def test_each_loader_yields_every_sentence_of_its_split_once():
    data = sample_data()
    data.prepare_data()
    data.setup("fit")
    assert sorted(decode_batches(data.val_dataloader())) == sorted(sample_pairs("val"))
    assert sorted(decode_batches(data.test_dataloader())) == sorted(sample_pairs("test"))
    assert decode_batches(data.predict_dataloader()) == sample_pairs("test")
    unpickled = pickle.loads(pickle.dumps(data))
    assert decode_batches(unpickled.predict_dataloader()) == sample_pairs("test")


def test_the_training_loader_reshuffles_each_epoch_without_a_trainer():
    loader = sample_data(seed=3).train_dataloader()
    first, second = decode_batches(loader), decode_batches(loader)
    assert first != second and sorted(first) == sorted(second)
    again = sample_data(seed=3).train_dataloader()
    again.sampler.set_epoch(1)
    assert decode_batches(again) == second
    assert decode_batches(sample_data(seed=4).train_dataloader()) != first


def test_the_default_seed_is_the_one_from_seed_everything(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "4")
    unseeded = decode_batches(sample_data().train_dataloader())
    assert unseeded == decode_batches(sample_data(seed=4).train_dataloader())


def test_loaders_made_before_the_process_group_are_still_split_among_ranks(monkeypatch):
    data = sample_data()
    loaders = [(data.train_dataloader(), data.val_dataloader()) for _ in range(3)]
    found = []
    for rank, (train, val) in enumerate(loaders):
        group = SimpleNamespace(
            is_available=lambda: True,
            is_initialized=lambda: True,
            get_rank=lambda rank=rank: rank,
            get_world_size=lambda: 3,
        )
        monkeypatch.setattr("padless.data.distributed.dist", group)
        found.append(((len(train), len(val)), decode_batches(train), decode_batches(val)))
    assert len({lengths for lengths, _, _ in found}) == 1
    assert sorted(pair for _, train, _ in found for pair in train) == sorted(sample_pairs("train"))
    assert sorted(pair for _, _, val in found for pair in val) == sorted(sample_pairs("val"))


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 1}])
def test_sentence_ids_index_the_given_sentences_even_if_some_are_held_out(options):
    sentences, seen = sample(), []
    data = padless.TaggingData(sentences, **options)
    loaders = [data.train_dataloader(), data.val_dataloader()]
    for loader in [*loaders, *([data.test_dataloader()] if options else [])]:
        for batch in loader:
            ids = batch.sentence_ids.tolist()
            seen += ids
            assert batch.sentences() == [sentences[number].tokens for number in ids]
    assert sorted(seen) == list(range(len(sentences)))


def test_a_batch_is_copied_without_blocking_to_a_device_but_not_to_the_cpu():
    batch = collate_for(sample("val"), Pack())[0]([0, 1])
    with RecordTorchCalls() as calls:
        moved = move_data_to_device(batch, torch.device("meta"))
    assert [keywords for _, keywords in calls.to("to")] == [{"non_blocking": True}] * 12
    # The copy fails because a meta tensor has no values, but the call is recorded first.
    with RecordTorchCalls() as calls, pytest.raises(NotImplementedError):
        moved.to("cpu")
    assert calls.to("to")[0][1] == {"non_blocking": False}


def test_the_batching_and_vocabulary_options_take_effect(tmp_path):
    padded = list(sample_data(strategy="mask", batching="random", max_sentences=9).val_dataloader())
    assert max(len(batch.lengths) for batch in padded) == 9
    assert all(batch.plan.positions > batch.num_tokens for batch in padded)
    assert 64 < max(b.num_tokens for b in sample_data(max_tokens=70).train_dataloader()) <= 70

    (tmp_path / "names").write_text("the\n")
    (tmp_path / "vectors").write_text("the 1 2\ncat 3 4\ndog 5 7\n")
    vectors = {"file": tmp_path / "vectors", "max_words": 2}
    options = {"min_count": 5, "spelling_features": False, "gazetteers": tmp_path / "names"}
    vocabulary = sample_data("ner", scheme="plain", vectors=vectors, **options).vocabulary
    assert min(vocabulary.words.values()) == 5 and vocabulary.tags.scheme == "plain"
    assert list(vocabulary.features) == ["gazetteer:names:whole"]
    assert vocabulary.vectors[0].table.shape == (2, 2)


def test_each_tag_column_may_have_its_own_scheme():
    data = sample_data(UPOS_AND_NER, scheme=[None, "bioes"])
    assert [tags.scheme for tags in data.vocabulary.tagsets] == ["plain", "bioes"]
    with pytest.raises(padless.ConfigError, match="for each tag column"):
        tiny_module(sample_data(UPOS_AND_NER, scheme="bio"))


def test_prepare_data_fills_the_cache_and_setup_reads_it(tmp_path, monkeypatch):
    path = tmp_path / "train.gz"
    path.write_bytes(gzip.compress(b"once\tONLY\n\nhere\tONLY\n"))
    TaggingData(path).prepare_data()
    monkeypatch.setattr("padless.tagging.corpus.splits.FileSource", None)
    assert len(decode_batches(TaggingData(path).train_dataloader())) == 1


def test_integer_tags_get_their_names_from_tag_names():
    data = TaggingData([(["in", "Oslo"], [0, np.int64(1)])], False, tag_names=["O", "B-LOC"])
    assert decode_batches(data.train_dataloader()) == [(["in", "Oslo"], ["O", "B-LOC"])]


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        ((["a", "b"], ["N"]), "2 tokens but 1 tag;"),
        (([], []), "no tokens"),
        ((["a", ""], ["N", "N"]), "a token is empty"),
        ((["a"], [""]), "has no tag"),
        ((["a"], None), "no list of tags"),
        ((["a"], "N"), "no list of tags"),
        (("ab", ["N", "N"]), "a list of tokens"),
        (["a", "b"], "a list of tokens"),
        ({"tokens": ["a"], "tags": ["N"]}, "a list of tokens"),
        (([None], ["N"]), "None is not a string"),
        ((["a"], [0.5]), "0.5 is not a string"),
    ],
)
def test_an_invalid_sentence_is_rejected_with_its_position(third, cause):
    with pytest.raises(DataError, match=rf"^val: sentence 3 \(index 2\): .*{cause}"):
        TaggingData(sample_pairs("train"), [*sample_pairs("val")[:2], third])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"strategy": "ddp"}, "strategy must be 'pad', 'mask' or 'pack'"),
        ({"max_tokens": 0}, "max_tokens must be greater than 0"),
        ({"num_workers": -1}, "num_workers must be"),
        ({"batch_size": 32}, "max_sentences"),
        ({"tag_colum": 2}, "tag_colum is not an option"),
        ({"tag_column": 2}, "these sentences are in memory"),
        ({"vectors": "glove.txt"}, "vectors takes file"),
        ({"test": 5}, "test must be a path"),
    ],
)
def test_an_invalid_data_option_is_rejected(options, cause):
    with pytest.raises(ConfigError, match=cause):
        TaggingData(sample_pairs("val"), **options)


def test_missing_splits_and_vocabulary_conflicts_are_rejected():
    with pytest.raises(ConfigError, match="no test split"):
        TaggingData(sample_pairs("val")).test_dataloader()
    with pytest.raises(ConfigError, match=r"vocabulary=module\.vocabulary"):
        TaggingData(test=sample_pairs("val")).test_dataloader()
    with pytest.raises(DataError, match="val: there are no sentences"):
        TaggingData(sample_pairs("val"), [])
    with pytest.raises(ConfigError, match="takes no settings"):
        sample_data(vocabulary=sample_data().vocabulary, min_count=2)
