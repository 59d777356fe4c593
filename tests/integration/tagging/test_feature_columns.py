"""Tests of feature columns, which a model reads as extra inputs beside the tokens."""

import json

import pytest
from helpers import refusal, run
from taggers import TINY, sentences_with_hints

import padless
from padless.tagging.corpus.download import SAMPLE


@pytest.fixture(scope="module")
def hinted_run(tmp_path_factory):
    """A run that can predict the tags only from the feature column `hint`."""
    overrides = [
        *TINY,
        "data.feature_columns=[hint]",
        "optimizer.lr=0.05",
        "batching.max_sentences=8",
    ]
    folder = tmp_path_factory.mktemp("hinted") / "run"
    return padless.train(
        sentences_with_hints(200),
        sentences_with_hints(20),
        sentences_with_hints(21),
        overrides=overrides,
        folder=folder,
    )


def test_a_model_learns_from_its_feature_column_and_rejects_input_without_it(hinted_run):
    tagger, gold = hinted_run.tagger, sentences_with_hints(5)
    assert hinted_run.metrics["test/accuracy"] == padless.evaluate(tagger, gold)["accuracy"] == 1
    records = [{"tokens": s.tokens, **s.columns} for s in gold]
    assert [t.tags for t in tagger.tag(records)] == [s.tags for s in gold]
    assert len(tagger.tag([{"tokens": ["word"], "hint": ["never seen"]}])[0].tags) == 1
    for bad, cause in [
        (
            lambda: tagger.tag([records[0], ["word"]]),
            r"sentences\[1\]: the model needs the column hint",
        ),
        (
            lambda: tagger.tag([{"tokens": ["a", "b"], "hint": ["left"]}]),
            r"each token \(2 tokens\)",
        ),
        (lambda: tagger.tag_text("Time flies."), "raw text lacks .* hint"),
        (lambda: tagger.tag_documents(["Time flies."]), "raw text lacks .* hint"),
        (lambda: padless.evaluate(tagger, [(["word"], ["L"])]), "needs the column hint"),
        (lambda: padless.evaluate(tagger, [*gold, (["word"], ["L"])]), "sentence 6 .* column hint"),
    ]:
        with pytest.raises(padless.PadlessError, match=cause):
            bad()


def test_predict_finds_the_feature_column_by_name_or_by_the_given_number(hinted_run, tmp_path):
    path, model = tmp_path / "in.tsv", f"model={hinted_run.folder}"
    path.write_text("hint\tword\nright\tword\nleft\tword\n")
    record = json.loads(run("predict", model, f"input={path}", "format=jsonl").out)
    assert (record["tags"], record["hint"]) == (["R", "L"], ["right", "left"])
    path.write_text("word\tright\tX\nword\tleft\tX\n")
    assert "the column hint is needed as an input" in refusal("predict", model, f"input={path}")
    assert run("predict", model, f"input={path}", "feature_columns=2").out == "word\tR\nword\tL\n\n"
    wrong_column = run("predict", model, f"input={path}", "feature_columns=3")
    assert "100% of the values of hint" in wrong_column.err
    assert "reads the feature columns hint" in refusal(
        "predict", model, f"input={path}", "feature_columns=[2,3]"
    )


def test_fine_tuning_keeps_the_feature_column_and_adds_its_new_values(hinted_run, tmp_path):
    overrides = [f"init_from={hinted_run.folder}", "optimizer.lr=0", "trainer.max_steps=1"]
    new = padless.train(
        sentences_with_hints(9, ["left", "up"]),
        sentences_with_hints(20),
        overrides=overrides,
        folder=tmp_path,
    )
    assert new.metrics["val/accuracy"] == 1
    values = new.tagger.blueprint.vocabulary.feature_columns["hint"]
    assert sorted(values) == ["left", "right", "up"]


def test_a_tag_column_as_a_feature_and_columns_that_a_model_lacks_are_rejected(pos_run, tmp_path):
    settings = "data.tag_column=[upos,ner]", "data.feature_columns=[ner]"
    assert "answers away" in refusal("train", *settings, f"hydra.run.dir={tmp_path}")
    command = "evaluate", f"model={pos_run}", f"input={SAMPLE}/test.tsv"
    assert "reads no feature columns" in refusal(*command, "feature_columns=ner")
    assert "has one tag column" in refusal(*command, "tag_column=[upos,ner]")
