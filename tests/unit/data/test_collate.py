"""The tagger's `Collate`, which turns sentence indices into a `Batch`."""

import sys

import pytest
from taggers import collate_for, sample

from padless import Sentence
from padless.strategies import Pack, Pad


def to_lists(ragged):
    return [row.tolist() for row in ragged.values.split(ragged.lengths.tolist())]


def test_a_batch_matches_encoding_each_token_in_a_loop():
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
    characters, features = to_lists(batch.words.characters), to_lists(batch.words.features)
    assert [characters[row] for row in batch.rows] == list(
        map(vocabulary.character_numbers, tokens)
    )
    assert [features[row] for row in batch.rows] == list(map(vocabulary.feature_numbers, tokens))


@pytest.mark.parametrize("strategy", [Pad(), Pack()])
def test_the_number_of_python_lines_run_does_not_grow_with_the_batch(strategy):
    collate = collate_for(sample(), strategy)[0]

    def lines_run(sentences):
        events = []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        previous_trace = sys.gettrace()  # A debugger or a coverage tool may have set one.
        sys.settrace(trace)
        collate(sentences)
        sys.settrace(previous_trace)
        return len(events)

    collate([0])
    assert lines_run([0, 1]) == lines_run(list(range(300)))


def test_composed_and_decomposed_accents_are_encoded_alike():
    both = ["Ça", "café", "C\u0327a", "cafe\u0301"]
    words = collate_for([Sentence(both, ["N"] * 4)], Pack())[0]([0]).words
    for encoded in (words.ids.tolist(), to_lists(words.characters), to_lists(words.features)):
        assert encoded[:2] == encoded[2:]
