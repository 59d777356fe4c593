import sys

import pytest
import torch
from taggers import collate_for, sample, sentences_of
from torch.nn.utils.rnn import PackedSequence, unpack_sequence
from torch.utils.data import DataLoader

from padless.batch import UNKNOWN
from padless.strategies import Pack, Pad
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.features import shape
from padless.tagging.corpus.gazetteers import label_gazetteer_files, read_gazetteers
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence


def rows(ragged):
    return [row.tolist() for row in ragged.values.split(ragged.lengths.tolist())]


def test_a_batch_holds_what_a_loop_over_its_tokens_gives():
    sentences, chosen = sample(), [7, 0, 33, 7, 120]
    collate, vocabulary = collate_for(sentences, Pack())
    batch = collate(chosen)
    tokens = [token for i in chosen for token in sentences[i].tokens]

    assert batch.lengths.tolist() == [len(sentences[i].tokens) for i in chosen]
    assert [vocabulary.tags.names[t] for t in batch.tags] == [
        t for i in chosen for t in sentences[i].tags
    ]
    assert len(batch.words.ids) == len(set(tokens))
    assert batch.words.ids[batch.rows].tolist() == vocabulary.word_numbers(tokens).tolist()
    characters, features = rows(batch.words.characters), rows(batch.words.features)
    assert [characters[row] for row in batch.rows] == list(
        map(vocabulary.character_numbers, tokens)
    )
    assert [features[row] for row in batch.rows] == list(map(vocabulary.feature_numbers, tokens))


@pytest.mark.parametrize("strategy", [Pad(), Pack()])
def test_the_python_work_does_not_grow_with_the_batch(strategy):
    collate = collate_for(sample(), strategy)[0]

    def lines_run(sentences):
        events = []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        sys.settrace(trace)
        collate(sentences)
        sys.settrace(None)
        return len(events)

    collate([0])
    assert lines_run([0, 1]) == lines_run(list(range(300)))


def test_a_forker_gets_a_real_packed_sequence():
    batch = collate_for(sample(), Pack())[0]([3, 1, 2])
    inputs, gru = torch.randn(batch.num_tokens, 4), torch.nn.GRU(4, 3)
    packed = batch.pack(inputs)
    alone = inputs.split(batch.lengths.tolist())
    assert isinstance(packed, PackedSequence)
    torch.testing.assert_close(unpack_sequence(packed), list(alone))
    outputs, last = gru(packed)
    torch.testing.assert_close(batch.unpack(outputs), torch.cat([gru(x)[0] for x in alone]))
    torch.testing.assert_close(last[0], torch.cat([gru(x)[1] for x in alone]))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.slow
def test_it_works_in_loader_workers(start_method, capfd):
    collate, batches = collate_for(sample(), Pack())[0], [[0, 5], [], [9]]
    collate([0])  # so that it has made its sparse matrix
    options = {"num_workers": 1, "multiprocessing_context": start_method}
    loader = DataLoader(range(10), batch_sampler=batches, collate_fn=collate, **options)
    for batch, numbers in zip(loader, batches, strict=True):
        assert batch.words.features.values.equal(collate(numbers).words.features.values)
        assert batch.plan.packing.order.equal(collate(numbers).plan.packing.order)
    assert "parse" not in capfd.readouterr().err


def test_a_new_word_is_unknown_but_has_characters_and_features(tmp_path):
    (tmp_path / "towns.txt").write_text("Oslo\nSan José\nLima\n", encoding="utf-8")
    corpus = Corpus.from_sentences(sentences_of("Oslo/N singing/V ringing/V San/N Jose/N"))
    vocabulary = Vocabulary().grown(
        corpus, gazetteers=read_gazetteers(label_gazetteer_files([tmp_path / "towns.txt"]))
    )

    def features(word):
        return {vocabulary.features[number] for number in vocabulary.feature_numbers(word)}

    assert vocabulary.word_numbers(["winging", "OSLO"]).tolist() == [UNKNOWN, 1]
    assert UNKNOWN not in vocabulary.character_numbers("nosing")
    assert {"suffix:ing", "shape:xx"} <= features("winging")
    assert "gazetteer:towns.txt:whole" in features("lima")
    assert "gazetteer:towns.txt:first" in features("San")


def test_composed_and_decomposed_accents_are_encoded_alike():
    both = ["Ça", "café", "C\u0327a", "cafe\u0301"]
    words = collate_for([Sentence(both, ["N"] * 4)], Pack())[0]([0]).words
    for encoded in (words.ids.tolist(), rows(words.characters), rows(words.features)):
        assert encoded[:2] == encoded[2:]


@pytest.mark.parametrize(
    ("word", "expected"),
    [("McDonald's", "XxXxx'x"), ("12:30", "dd:dd"), ("Москва", "Xxx"), ("東京都", "oo")],
)
def test_shapes(word, expected):
    assert shape(word) == expected
