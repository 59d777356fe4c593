"""Several tag columns and feature columns, from training to the commands."""

import csv
import io
import json

import pytest
import torch
from helpers import assert_identical, metrics, refusal, run, stock_trainer
from taggers import (
    TINY,
    assert_alike,
    best_weights,
    sample,
    sample_data,
    sample_export,
    sentences_with_hints,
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


@pytest.mark.parametrize("head", ["softmax", "crf"])
def test_the_loss_and_its_gradients_are_the_sums_of_each_columns_own(head):
    data = sample_data(UPOS_AND_NER)
    joint = tiny_module(data, head=head, miss_cost=2.0).network.eval()
    batch = next(iter(data.train_dataloader()))
    loss, expected = joint.loss(batch), 0
    for number, (name, miss_cost) in enumerate({"upos": 0.0, "ner": 2.0}.items()):
        alone = tiny_module(sample_data(name), head=head, miss_cost=miss_cost).network.eval()
        alone.embedder, alone.encoder = joint.embedder, joint.encoder
        alone.head = joint.head[number]
        single_column_batch = next(iter(sample_data(name).train_dataloader()))
        expected += alone.loss(single_column_batch)
        assert_identical(joint.predict(batch)[:, number], alone.predict(single_column_batch))
    torch.testing.assert_close(loss, expected)
    gradients = torch.autograd.grad(loss, joint.parameters())
    expected_gradients = torch.autograd.grad(expected, joint.parameters())
    torch.testing.assert_close(gradients, expected_gradients)


def test_each_column_is_scored_and_the_plain_keys_are_the_firsts(joint_run):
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


def test_a_file_with_one_column_is_scored_as_the_first_with_a_notice(joint_run, tmp_path, caplog):
    scores = padless.evaluate(joint_run, write_columns(tmp_path / "pos.tsv", sample("test")))
    assert list(scores["columns"]) == ["upos"] and "upos,ner doesn't fit" in caplog.text
    assert scores["accuracy"] == metrics(joint_run)["test/accuracy"]


def test_a_file_with_other_tags_is_scored_by_their_own_head(joint_run, tmp_path, caplog):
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
    with pytest.raises(padless.DataError, match="its tags fit none"):
        padless.evaluate(joint_run, [(["Hello"], ["discourse"])])


def test_numbers_that_have_shifted_are_matched_in_order(tmp_path):
    def write_table(name, before):
        rows = (f"{word}\t{before}{word[0]}\t{word[1]}\n" for word in ["AX", "BY", "AY"] * 9)
        (tmp_path / name).write_text("".join(rows))
        return tmp_path / name

    data = padless.TaggingData(write_table("a", ""), False, tag_column=[2, 3], header=False)
    module = tiny_module(data)
    tagger = padless.Tagger(module.blueprint, module.network)
    shifted = padless.evaluate(tagger, write_table("b", "_\t"), tag_column=[3, 4], header=False)
    assert shifted == padless.evaluate(tagger, tmp_path / "a", header=False)
    data = padless.TaggingData(tmp_path / "a", False, tag_column=2, feature_columns=3, header=False)
    tiny_module(data).save(tmp_path / "model")
    (tmp_path / "c").write_text("AX\tX\nBY\tY\n")
    command = "predict", f"model={tmp_path}/model", f"input={tmp_path}/c", "format=jsonl"
    assert json.loads(run(*command, "feature_columns=2").out)["3"] == ["X", "Y"]


def test_columns_in_memory_go_by_their_names(ner_run):
    sentences = sample("test", UPOS_AND_NER)
    tagsets = padless.TaggingData(sentences, tag_column=["NER", "upos"]).vocabulary.tagsets
    assert [tags.scheme for tags in tagsets] == ["bio", "plain"]
    assert padless.evaluate(ner_run, sentences)["f1"] == metrics(ner_run)["test/f1"]
    with pytest.raises(padless.DataError, match="lacks the column xpos"):
        padless.TaggingData(sentences, tag_column=["xpos", "ner"])
    with pytest.raises(padless.ConfigError, match="answers away"):
        tiny_module(padless.TaggingData(sentences, feature_columns=["upos"]))


def test_predict_never_writes_over_an_input(tmp_path):
    tiny_module(sample_data("ner", feature_columns=["upos"])).save(tmp_path / "model")
    path = tmp_path / "in.conllu"
    path.write_text("1\tParis\tp\tPROPN\t_\t_\t0\troot\t_\t_\n\n")
    out = run("predict", f"model={tmp_path}/model", f"input={path}").out
    assert out.startswith("1\tParis\tp\tPROPN\t_\t_\t0\troot\t_\tner=")


def test_both_paths_give_each_column_also_in_documents(joint_run):
    tagger, torch_tagger = padless.load(joint_run), padless.load(joint_run)
    torch_tagger._choice.path = TorchPredictor(
        torch_tagger.network, torch_tagger.blueprint.vocabulary
    )
    assert "17 + 7 tags, on the short path" in repr(tagger)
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


def test_predict_fills_only_its_own_fields_of_conllu(joint_run, tmp_path):
    path = tmp_path / "in.conllu"
    path.write_text("# c\n1\tParis\tp\t_\tNNP\t_\t0\troot\t_\tA=b\n\n")
    upos, ner = (c.tags[0] for c in padless.load(joint_run).tag([["Paris"]])[0].columns.values())
    command = "predict", f"model={joint_run}", f"input={path}"
    assert run(*command).out == f"# c\n1\tParis\tp\t{upos}\tNNP\t_\t0\troot\t_\tA=b|ner={ner}\n\n"
    assert f"p\t_\t{upos}\t{ner}\t0" in run(*command, "tag_column=[xpos,feats]").out
    assert "as many columns" in refusal(*command, "tag_column=xpos")


def test_documents_keep_their_own_fields_beside_the_columns(joint_run, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("ner,text\nmine,We left. Maria lives in Paris.\n")
    command = "predict", f"model={joint_run}", f"input={path}"
    (row,) = csv.DictReader(io.StringIO(run(*command, "format=csv").out))
    assert row["input_ner"] == "mine" and len(json.loads(row["ner"])) == 8
    first, second = run(*command, "format=text").out.splitlines()
    assert first.startswith("We/") and f" {json.loads(row['ner_entities'])[-1]['type']}]" in second


def test_a_head_follows_its_column_into_fine_tuning(joint_run, ner_run, tmp_path):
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


def test_a_head_with_no_name_goes_to_the_column_with_its_tags():
    start = padless.TaggingData(sample("val")).vocabulary
    grown = sample_data(["ner", "upos"], vocabulary=start, grow=True).vocabulary
    assert grown.columns["upos"].names[: len(start.tags)] == start.tags.names
    other = padless.TaggingData(sentences_with_hints(9), vocabulary=grown, grow=True).vocabulary
    assert len(grown.tags) == 7 and other.tags.names == ("L", "R")


def test_each_column_may_have_a_scheme():
    data = sample_data(UPOS_AND_NER, scheme=[None, "bioes"])
    assert [tags.scheme for tags in data.vocabulary.tagsets] == ["plain", "bioes"]
    with pytest.raises(padless.ConfigError, match="for each tag column"):
        tiny_module(sample_data(UPOS_AND_NER, scheme="bio"))


def test_a_further_column_counts_unseen_and_illegal_tags_as_the_first_would(tmp_path):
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


def test_a_feature_column_is_learnt_from_and_needed(hinted_run):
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
        (lambda: tagger.tag([{"tokens": ["a", "b"], "hint": ["left"]}]), "each of the 2 tokens"),
        (lambda: tagger.tag_text("Time flies."), "raw text lacks .* hint"),
        (lambda: tagger.tag_documents(["Time flies."]), "raw text lacks .* hint"),
        (lambda: padless.evaluate(tagger, [(["word"], ["L"])]), "needs the column hint"),
        (lambda: padless.evaluate(tagger, [*gold, (["word"], ["L"])]), "sentence 6 .* column hint"),
    ]:
        with pytest.raises(padless.PadlessError, match=cause):
            bad()


def test_the_commands_find_the_column_by_name_or_where_they_are_told(hinted_run, tmp_path):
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


def test_fine_tuning_keeps_the_column_and_adds_its_new_values(hinted_run, tmp_path):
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


def test_a_target_is_no_input_and_a_plain_model_takes_none(pos_run, tmp_path):
    settings = "data.tag_column=[upos,ner]", "data.feature_columns=[ner]"
    assert "answers away" in refusal("train", *settings, f"hydra.run.dir={tmp_path}")
    command = "evaluate", f"model={pos_run}", f"input={SAMPLE}/test.tsv"
    assert "reads no feature columns" in refusal(*command, "feature_columns=ner")
    assert "has one tag column" in refusal(*command, "tag_column=[upos,ner]")


def test_lists_of_columns_can_be_swept(tmp_path):
    sweep = "data.tag_column=ner,[upos,ner]", "trainer.max_steps=1", f"hydra.sweep.dir={tmp_path}"
    assert run("train", "-m", *TINY, *sweep).code == 0
    assert ["test/ner/f1" in metrics(tmp_path / job) for job in "01"] == [False, True]
