import csv
import statistics

import numpy as np
import pytest
from helpers import assert_identical, metrics, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from taggers import TINY, best_weights, sample, train, write_columns

import padless
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.folds import cross_validation, hold_out


def corpus_of(sizes):
    """Each sentence is its document's number, and its own."""
    return Corpus.from_sentences(
        padless.Sentence([f"d{d}", f"s{d}.{s}"], ["A", "B"], document=f"d{d}")
        for d, size in enumerate(sizes)
        for s in range(size)
    )


def seen(corpus, place):
    return [sentence.tokens[place] for sentence in corpus]


@given(st.lists(st.integers(2, 30), min_size=5, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_folds_are_disjoint_even_and_of_whole_documents(sizes, folds, seed):
    corpus, scored = corpus_of(sizes), []
    for fold in range(folds):
        parts = cross_validation(corpus, folds, fold, 0.1, seed)
        assert sorted(s for part in parts.values() for s in seen(part, 1)) == sorted(
            seen(corpus, 1)
        )
        assert {*seen(parts["test"], 0)}.isdisjoint(seen(parts["train"], 0) + seen(parts["val"], 0))
        scored.append(seen(parts["test"], 1))
    assert sorted(s for fold in scored for s in fold) == sorted(seen(corpus, 1))
    assert max(map(len, scored)) - min(map(len, scored)) <= max(sizes)


def test_validation_takes_whole_documents_unless_they_are_too_large():
    parts = cross_validation(corpus_of([3] * 50), 5, 0, 0.1, 0)
    assert len(parts["val"]) == 12 and {*seen(parts["val"], 0)}.isdisjoint(seen(parts["train"], 0))
    assert len(cross_validation(corpus_of([50] * 3), 3, 0, 0.1, 0)["val"]) == 10


def test_without_folds_the_same_sentences_are_held_out_as_stored_runs_had():
    held = np.random.default_rng(3).permutation(60) < 6
    corpus = corpus_of([4] * 15)
    assert list(hold_out(corpus, 0.1, 3)["val"]) == list(corpus.subset(held))


def test_a_document_that_comes_in_parts_stays_together():
    sentences = [padless.Sentence([f"d{n % 6}"], ["A"], document=str(n % 6)) for n in range(30)]
    for fold in range(3):
        data = padless.TaggingData(sentences, False, folds=3, fold=fold)
        data.setup()
        assert [len(split.corpus.words) for split in data.splits.values()] == [4, 2]


def test_files_are_documents_if_there_are_enough(tmp_path, caplog):
    for number in range(3):
        write_columns(tmp_path / f"{number}.tsv", list(corpus_of([4] * 3))[4 * number :][:4])
    for folds, size in [(3, 4), (4, 3)]:
        data = padless.TaggingData(tmp_path, False, folds=folds, fold=1)
        data.setup()
        assert len(data.splits["test"].corpus) == size
        assert ("single sentences" in caplog.text) == (folds == 4)


def test_the_documents_of_ewt(real_data):
    data = padless.TaggingData(real_data / "ud_ewt/en_ewt-ud-dev.conllu", folds=5, fold=0)
    data.setup()
    whole, sentences = data.splits["test"].corpus.whole
    assert len(whole.documents) == 318
    assert len(data.splits["test"].corpus.tokens) == pytest.approx(25_147 / 5, rel=0.05)
    assert all(n in whole.documents or n - 1 in sentences for n in sentences)


def test_a_sweep_is_averaged_over_its_folds(tmp_path):
    sweep = "data.folds=2", "data.fold=0,1", "strategy=pack,mask", "trainer.max_steps=3"
    result = run("train", "-m", *TINY, *sweep, f"hydra.sweep.dir={tmp_path}")
    assert result.code == 0 and "not the test split of sample" in result.err
    assert run("report", f"runs={tmp_path}").code == 0
    with (tmp_path / "report.csv").open() as file:
        pack, mask = csv.DictReader(file)
    assert (pack["strategy"], pack["runs"], mask["runs"]) == ("pack", "2", "2")
    scores = [metrics(tmp_path / job)["test/score"] for job in "02"]
    assert float(pack["test/score_mean"]) == statistics.mean(scores) and len({*scores}) == 2


def test_the_scored_folds_tags_change_nothing_in_the_model(tmp_path):
    sentences = sample()[:90]
    data = padless.TaggingData(sentences, folds=3, fold=1)
    data.setup()
    for name in ("true", "spoilt"):
        path = write_columns(tmp_path / f"{name}.tsv", sentences)
        settings = "data.folds=3", "data.fold=1", "trainer.max_epochs=3", "optimizer.lr=0.05"
        train(tmp_path / name, "data=files", f"data.train={path}", *settings)
        for number in data.splits["test"].corpus.whole[1]:
            sentences[number].tags = ["X"] * len(sentences[number].tokens)
    assert_identical(best_weights(tmp_path / "true"), best_weights(tmp_path / "spoilt"))
    true, spoilt = (metrics(tmp_path / name) for name in ("true", "spoilt"))
    assert true["val/score"] == spoilt["val/score"] and true["test/score"] > spoilt["test/score"]
    assert "can't resume with data.fold=2" in refusal(
        "train", f"resume={tmp_path}/true", "data.fold=2"
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("data.folds=3", "data.fold=0,1,2"),
        ("data.fold=0", "needs data.folds"),
        ("data.folds=3 data.fold=3", "from 0 to 2"),
        ("data.folds=1 data.fold=0", "data.folds must be"),
        ("data.folds=3 data.fold=-1", "data.fold must be"),
        ("data.folds=999 data.fold=0", "only 360 sentences"),
        ("data.folds=3 data.fold=0 data.test=test.tsv", "leave out data.test"),
    ],
)
def test_refusals(overrides, cause, tmp_path):
    assert cause in refusal("train", *TINY, *overrides.split(), f"hydra.run.dir={tmp_path}")


def test_too_few_documents_are_not_split():
    with pytest.raises(padless.ConfigError, match="only 3 documents"):
        cross_validation(corpus_of([9] * 3), 4, 0, None, 0)
