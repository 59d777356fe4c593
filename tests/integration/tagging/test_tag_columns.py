"""Tests of a model with several tag columns, in training, scoring, predicting and fine-tuning."""

import csv
import io
import json

import pytest
from helpers import assert_identical, metrics, refusal, run, stock_trainer
from taggers import (
    TINY,
    assert_alike,
    best_weights,
    sample,
    sample_data,
    sample_export,
    tiny_module,
    train,
    write_columns,
    write_records,
)

import padless
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.serving.torch_predictor import TorchPredictor

UPOS_AND_NER = ["upos", "ner"]
TEST_TOKENS = [sentence.tokens for sentence in sample("test")]


def test_each_column_is_scored_and_the_unprefixed_metrics_are_the_first_columns(joint_run):
    found, scores = metrics(joint_run), padless.evaluate(joint_run, SAMPLE / "test.tsv")
    upos, ner = scores.pop("columns").values()
    assert scores == upos and "test/f1" not in found
    assert found["test/score"] == found["test/accuracy"] == found["test/upos/accuracy"]
    assert found["test/accuracy"] == upos["accuracy"] > 0.7
    assert found["test/ner/score"] == found["test/ner/f1"] == ner["f1"] > 0.3
    assert padless.evaluate(joint_run, sample("test", UPOS_AND_NER[::-1]))["columns"]["ner"] == ner
    only_ner = padless.evaluate(joint_run, SAMPLE / "test.tsv", tag_column="ner")
    assert only_ner["columns"] == {"ner": ner}
    by_number = padless.evaluate(joint_run, SAMPLE / "test.tsv", tag_column=[2, 3])
    assert by_number["columns"] == {"upos": upos, "ner": ner}

    page = (joint_run / "report.html").read_text()
    assert "Column upos" in page and "entity type" in page.partition("Column ner")[2]
    assert f"<dt>test ner F1</dt><dd>{ner['f1']:.2%}</dd>" in page
    out = run("evaluate", f"model={joint_run}", f"input={SAMPLE}/test.tsv").out
    assert f"{ner['f1']:.2%}" in out.partition("Column ner")[2]
    out = run("report", f"runs={joint_run.parent}").out
    assert "test ner score" in out and f"{ner['f1']:.2%}" in out


def test_a_file_with_only_the_first_column_is_scored_with_a_notice(joint_run, tmp_path, caplog):
    scores = padless.evaluate(joint_run, write_columns(tmp_path / "pos.tsv", sample("test")))
    assert list(scores["columns"]) == ["upos"] and "upos,ner doesn't fit" in caplog.text
    assert scores["accuracy"] == metrics(joint_run)["test/accuracy"]


def test_a_file_with_only_the_second_column_is_scored_by_that_columns_head(
    joint_run, tmp_path, caplog
):
    expected = metrics(joint_run)["test/ner/f1"]
    path = write_columns(tmp_path / "plain.tsv", sample("test", "ner"))
    (tmp_path / "named.tsv").write_text("word\tner\n" + path.read_text())
    for name in ("plain", "named"):
        caplog.clear()
        scores = padless.evaluate(joint_run, tmp_path / f"{name}.tsv")
        assert "no column is named upos, so that isn't scored" in caplog.text
        assert list(scores["columns"]) == ["ner"] and scores["f1"] == expected
    export = write_records(tmp_path / "spans.jsonl", sample_export("test"))
    assert padless.evaluate(joint_run, export)["columns"]["ner"]["f1"] > 0.3
    with pytest.raises(padless.DataError, match="sentences fit none"):
        padless.evaluate(joint_run, [(["Hello"], ["discourse"])])


def test_columns_of_in_memory_sentences_are_matched_by_name(ner_run):
    sentences = sample("test", UPOS_AND_NER)
    tagsets = padless.TaggingData(sentences, tag_column=["NER", "upos"]).vocabulary.tagsets
    assert [tags.scheme for tags in tagsets] == ["bio", "plain"]
    assert padless.evaluate(ner_run, sentences)["f1"] == metrics(ner_run)["test/f1"]
    with pytest.raises(padless.DataError, match="lacks the column xpos"):
        padless.TaggingData(sentences, tag_column=["xpos", "ner"])
    with pytest.raises(padless.ConfigError, match="answers away"):
        tiny_module(padless.TaggingData(sentences, feature_columns=["upos"]))


def test_a_column_that_the_sentences_lack_is_skipped_with_a_notice(joint_run, caplog):
    sentences = []
    for sentence in sample("test", ["upos", "ner"]):
        upos, ner = sentence.columns["upos"], sentence.columns["ner"]
        sentences.append(padless.Sentence(sentence.tokens, upos, columns={"upos": upos, "NE": ner}))
    assert list(padless.evaluate(joint_run, sentences)["columns"]) == ["upos"]
    assert "no column is named ner" in caplog.text
    both = padless.evaluate(joint_run, sentences, tag_column=["NE", "upos"])
    assert both == padless.evaluate(joint_run, SAMPLE / "test.tsv")


def test_an_extra_column_counts_unseen_and_illegal_tags_as_the_first_does(tmp_path):
    module, gold = tiny_module(sample_data(UPOS_AND_NER)), sample("val", UPOS_AND_NER)
    gold[0].columns["ner"][:2] = ["I-PER", "B-NEW"]
    trainer = stock_trainer(tmp_path)
    (found,) = trainer.test(module, padless.TaggingData(test=gold), verbose=False)
    expected = padless.evaluate(padless.Tagger(module.blueprint, module.network), gold)
    for name in ("accuracy", "f1"):
        assert found[f"test/ner/{name}"] == pytest.approx(expected["columns"]["ner"][name])
    with pytest.raises(padless.DataError, match="no tag 'B-NEW'"):
        trainer.fit(module, padless.TaggingData(gold, False))
    with pytest.raises(padless.DataError, match="the column ner, and these sentences lack it"):
        trainer.test(module, padless.TaggingData(test=sample("val")))
    with pytest.raises(padless.DataError, match="the column upos, and these sentences lack it"):
        trainer.test(module, padless.TaggingData(test=SAMPLE / "val.tsv", tag_column="ner"))


def test_the_compiled_and_pytorch_predictors_tag_each_column_also_in_documents(joint_run):
    tagger, torch_tagger = padless.load(joint_run), padless.load(joint_run)
    torch_tagger._selection.predictor = TorchPredictor(
        torch_tagger.network, torch_tagger.blueprint.vocabulary
    )
    assert "17 + 7 tags, on the compiled predictor" in repr(tagger)
    tagged = tagger.tag([*TEST_TOKENS, []])
    assert_alike(tagged, torch_tagger.tag([*TEST_TOKENS, []]))
    assert all(list(t.columns) == UPOS_AND_NER and t.tags == t.columns["upos"].tags for t in tagged)

    text = "We left. Maria lives in Paris."
    document, empty = tagger.tag_documents([text, ""])
    ner, (_, second) = document.columns["ner"], tagger.tag_text(text)
    assert ner.tags[3:] == second.columns["ner"].tags and ner.sentences == [(0, 3), (3, 8)]
    assert ner.entities and all(text[e.start_char : e.end_char] == e.text for e in ner.entities)
    assert not document.entities and empty.columns["ner"].tags == []


@pytest.mark.parametrize(
    ("suffix", "columns"),
    [
        ("jsonl", UPOS_AND_NER),
        ("csv", UPOS_AND_NER),
        ("tsv", UPOS_AND_NER),
        ("conllu", ["upos", "misc.ner"]),
    ],
)
def test_predict_writes_each_column_so_that_it_reads_back(suffix, columns, joint_run, tmp_path):
    gold, output = SAMPLE / "test.tsv", tmp_path / f"tagged.{suffix}"
    assert run("predict", f"model={joint_run}", f"input={gold}", f"output={output}").code == 0
    found = [[*sentence.columns.values()] for sentence in padless.read(output, tag_column=columns)]
    assert found == [
        [c.tags for c in t.columns.values()] for t in padless.load(joint_run).tag(TEST_TOKENS)
    ]
    keys = "tag_column=[upos,ner]", f"predicted_tag_column=[{','.join(columns)}]"
    run("evaluate", f"gold={gold}", f"predicted={output}", *keys, f"output={tmp_path}/scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["columns"]["ner"]["f1"] == metrics(joint_run)["test/ner/f1"]
    assert padless.evaluate(joint_run, output)["columns"]["ner"]["f1"] == 1


def test_predict_changes_only_the_conllu_fields_of_its_tag_columns(joint_run, tmp_path):
    path = tmp_path / "in.conllu"
    path.write_text("# c\n1\tParis\tp\t_\tNNP\t_\t0\troot\t_\tA=b\n\n")
    upos, ner = (c.tags[0] for c in padless.load(joint_run).tag([["Paris"]])[0].columns.values())
    command = "predict", f"model={joint_run}", f"input={path}"
    assert run(*command).out == f"# c\n1\tParis\tp\t{upos}\tNNP\t_\t0\troot\t_\tA=b|ner={ner}\n\n"
    assert f"p\t_\t{upos}\t{ner}\t0" in run(*command, "tag_column=[xpos,feats]").out
    assert "as many columns" in refusal(*command, "tag_column=xpos")


def test_predict_writes_a_named_column_to_the_conllu_field_of_that_name(joint_run):
    command = "predict", f"model={joint_run}", f"input={SAMPLE}/test.tsv", "format=conllu"
    assert run(*command, "tag_column=[ner,upos]").out == run(*command).out


def test_an_input_field_is_kept_when_a_tag_column_has_the_same_name(joint_run, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("ner,text\nmine,We left. Maria lives in Paris.\n")
    command = "predict", f"model={joint_run}", f"input={path}"
    (row,) = csv.DictReader(io.StringIO(run(*command, "format=csv").out))
    assert row["input_ner"] == "mine" and len(json.loads(row["ner"])) == 8
    first, second = run(*command, "format=text").out.splitlines()
    assert first.startswith("We/") and f" {json.loads(row['ner_entities'])[-1]['type']}]" in second


def test_fine_tuning_keeps_each_head_with_its_column(joint_run, ner_run, tmp_path):
    def fine_tuned_heads(start, columns):
        """Fine-tune with a learning rate of 0. Return each head's weights, and the notices."""
        folder = tmp_path / f"{start.parent.name} {columns}"
        settings = f"init_from={start}", f"data.tag_column={columns}", "optimizer.lr=0"
        result = train(folder, *settings, "trainer.max_steps=1")
        weights = [w for name, w in best_weights(folder).items() if "linear.weight" in name]
        return weights, result.err

    upos, ner = (best_weights(joint_run)[f"head.{n}.linear.weight"] for n in (0, 1))
    assert_identical(fine_tuned_heads(joint_run, "[ner,upos]")[0], [ner, upos])
    kept, notices = fine_tuned_heads(joint_run, "ner")
    assert_identical(kept, [ner])
    assert "leaves out the model's head for upos" in notices
    assert "other tag columns" in refusal(
        "train", f"resume={joint_run}", "data.tag_column=[ner,upos]"
    )
    assert_identical(
        fine_tuned_heads(ner_run, "[upos,ner]")[0][1], best_weights(ner_run)["head.linear.weight"]
    )


def test_lists_of_columns_can_be_swept(tmp_path):
    sweep = "data.tag_column=ner,[upos,ner]", "trainer.max_steps=1", f"hydra.sweep.dir={tmp_path}"
    assert run("train", "-m", *TINY, *sweep).code == 0
    assert ["test/ner/f1" in metrics(tmp_path / job) for job in "01"] == [False, True]
