"""The public methods and properties of `Batch`."""

from dataclasses import replace

import pytest
import torch
from taggers import collate_for, sample, sentences_of
from torch.nn.utils.rnn import PackedSequence, unpack_sequence

from padless.batch import Numbering, Targets
from padless.strategies import Pack


@pytest.fixture
def batch():
    """The sentences "New York wins" and "Oslo wins"."""
    sentences = sentences_of("Oslo/B-LOC wins/O", "No/O", "New/B-LOC York/I-LOC wins/O")
    collate, vocabulary = collate_for(sentences, Pack())
    return replace(collate([2, 0]), numbering=Numbering("", vocabulary.tags.names))


def with_second_tag_column(batch):
    column = Targets(torch.tensor([0, 0, 1, 0, 1]), Numbering("", ("NOUN", "VERB")), None)
    return replace(batch, further=[column])


def tags_as_text(batch):
    return [batch.tag_names[tag] for tag in batch.tags.tolist()]


def test_a_batch_gives_back_its_sentences_and_tags_in_the_requested_order(batch):
    assert batch.sentences() == [["New", "York", "wins"], ["Oslo", "wins"]]
    assert tags_as_text(batch) == ["B-LOC", "I-LOC", "O", "B-LOC", "O"]
    assert batch.sentence_ids.tolist() == [2, 0]
    assert batch.lengths.tolist() == [3, 2]
    assert batch.num_tokens == 5


def test_all_tags_has_a_second_dimension_only_with_several_tag_columns(batch):
    assert batch.all_tags.equal(batch.tags)
    all_tags = with_second_tag_column(batch).all_tags
    assert all_tags.T.tolist() == [batch.tags.tolist(), [0, 0, 1, 0, 1]]


def test_of_column_selects_the_tags_and_tag_names_of_one_column(batch):
    both = with_second_tag_column(batch)
    assert tags_as_text(both.of_column(0)) == tags_as_text(batch)
    assert tags_as_text(both.of_column(1)) == ["NOUN", "NOUN", "VERB", "NOUN", "VERB"]
    assert both.of_column(1).sentences() == batch.sentences()


def test_written_tags_are_the_unrepaired_tags_if_there_are_any(batch):
    assert batch.written_tags.equal(batch.tags)
    unrepaired = batch.tags.flip(0)
    assert replace(batch, unrepaired=unrepaired).written_tags is unrepaired


def test_to_moves_nested_tensors_but_leaves_lengths_and_sentence_ids_on_the_cpu(batch):
    assert batch.to("cpu") is batch
    moved = with_second_tag_column(batch).to("meta")
    assert moved.rows.is_meta and moved.words.characters.values.is_meta
    assert [column.tags.is_meta for column in moved.targets] == [True, True]
    assert moved.lengths.is_cpu and moved.sentence_ids.is_cpu


def test_pack_gives_a_packed_sequence_for_any_rnn_and_unpack_reverses_it():
    batch = collate_for(sample(), Pack())[0]([3, 1, 2])
    inputs, gru = torch.randn(batch.num_tokens, 4), torch.nn.GRU(4, 3)
    packed = batch.pack(inputs)
    alone = inputs.split(batch.lengths.tolist())
    assert isinstance(packed, PackedSequence)
    torch.testing.assert_close(unpack_sequence(packed), list(alone))
    outputs, last = gru(packed)
    torch.testing.assert_close(batch.unpack(outputs), torch.cat([gru(x)[0] for x in alone]))
    torch.testing.assert_close(last[0], torch.cat([gru(x)[1] for x in alone]))
