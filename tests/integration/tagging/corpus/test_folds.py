"""Cross-validation through the `train` command."""

import csv
import statistics

import pytest
from helpers import assert_identical, metrics, refusal, run
from taggers import TINY, best_weights, sample, train, write_columns

import padless


def test_the_report_averages_a_sweep_over_its_folds(tmp_path):
    sweep = "data.folds=2", "data.fold=0,1", "strategy=pack,mask", "trainer.max_steps=3"
    result = run("train", "-m", *TINY, *sweep, f"hydra.sweep.dir={tmp_path}")
    assert result.code == 0 and "not the test split of sample" in result.err
    assert run("report", f"runs={tmp_path}").code == 0
    with (tmp_path / "report.csv").open() as file:
        pack, mask = csv.DictReader(file)
    assert (pack["strategy"], pack["runs"], mask["runs"]) == ("pack", "2", "2")
    scores = [metrics(tmp_path / job)["test/score"] for job in "02"]
    assert float(pack["test/score_mean"]) == statistics.mean(scores) and len({*scores}) == 2


def test_the_tags_of_the_test_fold_do_not_affect_the_model(tmp_path):
    sentences = sample()[:90]
    data = padless.TaggingData(sentences, folds=3, fold=1)
    data.setup()
    for name in ("true", "spoilt"):
        path = write_columns(tmp_path / f"{name}.tsv", sentences)
        settings = "data.folds=3", "data.fold=1", "trainer.max_epochs=3", "optimizer.lr=0.05"
        train(tmp_path / name, "data=files", f"data.train={path}", *settings)
        for number in data.splits["test"].corpus.subset_of[1]:
            sentences[number].tags = ["X"] * len(sentences[number].tokens)
    assert_identical(best_weights(tmp_path / "true"), best_weights(tmp_path / "spoilt"))
    true, spoilt = (metrics(tmp_path / name) for name in ("true", "spoilt"))
    assert true["val/score"] == spoilt["val/score"] and true["test/score"] > spoilt["test/score"]
    message = refusal("train", f"resume={tmp_path}/true", "data.fold=2")
    assert "can't resume with data.fold=2" in message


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
def test_bad_fold_settings_are_rejected(overrides, cause, tmp_path):
    assert cause in refusal("train", *TINY, *overrides.split(), f"hydra.run.dir={tmp_path}")
