"""Warnings about data that was probably misread, or that leaks between splits."""

import pytest
from taggers import sentences_of

from padless import Sentence
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import corpus_warnings, split_overlap_warnings

WORDS = [f"w{n}" for n in range(200)]


@pytest.mark.parametrize(
    ("sentences", "warning"),
    [
        ([Sentence(WORDS, ["N", "V"] * 100)], "whole file is one sentence"),
        ([Sentence([word], [word[-1] + "x"]) for word in WORDS], "one token long"),
        ([Sentence(WORDS[:50], WORDS[50:100])] * 2, "50 distinct tags"),
        ([Sentence(["N", "V"] * 20, WORDS[:40])] * 2, "swapped"),
        (sentences_of("a/O b/O"), "every token has the tag 'O'"),
        (sentences_of("a/0 b/1"), "tag_names"),
    ],
)
def test_a_suspicious_corpus_gets_exactly_one_warning(sentences, warning):
    (found,) = corpus_warnings(Corpus.from_sentences(sentences))
    assert warning in found


def test_sentences_shared_between_splits_are_counted():
    rows = {"train": ["a/N b/N", "c/N"], "val": ["b/N a/N"], "test": ["d/N", "a/V b/V", "c/N"]}
    splits = {name: Corpus.from_sentences(sentences_of(*lines)) for name, lines in rows.items()}
    assert list(split_overlap_warnings(splits)) == [
        "the train split also contains 2 of the 3 test sentences"
    ]
