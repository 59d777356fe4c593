"""Splitting the training data into cross-validation folds and a validation set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from taggers import write_columns

import padless
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.folds import cross_validation, hold_out


def corpus_of(sizes):
    """Build documents of these sizes. A sentence's two tokens name its document and itself."""
    return Corpus.from_sentences(
        padless.Sentence([f"d{d}", f"s{d}.{s}"], ["A", "B"], document=f"d{d}")
        for d, size in enumerate(sizes)
        for s in range(size)
    )


def tokens_at(corpus, position):
    return [sentence.tokens[position] for sentence in corpus]


@given(st.lists(st.integers(2, 30), min_size=5, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_folds_are_disjoint_balanced_and_made_of_whole_documents(sizes, folds, seed):
    corpus, scored = corpus_of(sizes), []
    for fold in range(folds):
        parts = cross_validation(corpus, folds, fold, 0.1, seed)
        in_any_part = [s for part in parts.values() for s in tokens_at(part, 1)]
        assert sorted(in_any_part) == sorted(tokens_at(corpus, 1))
        training_documents = tokens_at(parts["train"], 0) + tokens_at(parts["val"], 0)
        assert {*tokens_at(parts["test"], 0)}.isdisjoint(training_documents)
        scored.append(tokens_at(parts["test"], 1))
    assert sorted(s for fold in scored for s in fold) == sorted(tokens_at(corpus, 1))
    assert max(map(len, scored)) - min(map(len, scored)) <= max(sizes)


def test_validation_takes_whole_documents_unless_they_are_too_large():
    parts = cross_validation(corpus_of([3] * 50), 5, 0, 0.1, 0)
    assert len(parts["val"]) == 12
    assert {*tokens_at(parts["val"], 0)}.isdisjoint(tokens_at(parts["train"], 0))
    assert len(cross_validation(corpus_of([50] * 3), 3, 0, 0.1, 0)["val"]) == 10


def test_hold_out_picks_the_same_sentences_as_in_released_runs():
    held = np.random.default_rng(3).permutation(60) < 6
    corpus = corpus_of([4] * 15)
    assert list(hold_out(corpus, 0.1, 3)["val"]) == list(corpus.subset(held))


def test_a_document_with_scattered_sentences_stays_in_one_fold():
    sentences = [padless.Sentence([f"d{n % 6}"], ["A"], document=str(n % 6)) for n in range(30)]
    for fold in range(3):
        data = padless.TaggingData(sentences, False, folds=3, fold=fold)
        data.setup()
        assert [len(split.corpus.words) for split in data.splits.values()] == [4, 2]


def test_each_file_counts_as_a_document_if_there_is_one_for_every_fold(tmp_path, caplog):
    for number in range(3):
        write_columns(tmp_path / f"{number}.tsv", list(corpus_of([4] * 3))[4 * number :][:4])
    for folds, size in [(3, 4), (4, 3)]:
        data = padless.TaggingData(tmp_path, False, folds=folds, fold=1)
        data.setup()
        assert len(data.splits["test"].corpus) == size
        assert ("single sentences" in caplog.text) == (folds == 4)


def test_folds_of_the_english_web_treebank_keep_documents_whole(real_data):
    data = padless.TaggingData(real_data / "ud_ewt/en_ewt-ud-dev.conllu", folds=5, fold=0)
    data.setup()
    whole, sentences = data.splits["test"].corpus.subset_of
    assert len(whole.documents) == 318
    assert len(data.splits["test"].corpus.tokens) == pytest.approx(25_147 / 5, rel=0.05)
    assert all(n in whole.documents or n - 1 in sentences for n in sentences)


def test_more_folds_than_documents_are_rejected():
    with pytest.raises(padless.ConfigError, match="only 3 documents"):
        cross_validation(corpus_of([9] * 3), 4, 0, None, 0)
