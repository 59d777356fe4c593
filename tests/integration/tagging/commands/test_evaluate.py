"""Tests of scoring a trained model, with `padless evaluate` and `padless.evaluate`."""

import json

import pytest
from helpers import run
from taggers import sample, sample_pairs, write_columns

import padless
from padless import ConfigError
from padless.tagging.corpus.download import SAMPLE


def test_the_evaluate_function_returns_what_the_command_writes(ner_run, tmp_path):
    path, output = SAMPLE / "test.tsv", tmp_path / "scores.json"
    run("evaluate", f"model={ner_run}", f"input={path}", f"output={output}")
    expected, gold = json.loads(output.read_text()), sample("test", "ner")
    halves = [write_columns(tmp_path / str(n), gold[n : n + 25]) for n in (0, 25)]
    for sentences in (
        path,
        gold,
        sample_pairs("test", "ner"),
        halves,
        padless.read(path, tag_column="ner"),
    ):
        assert padless.evaluate(padless.load(ner_run), sentences) == expected
    assert padless.evaluate(ner_run, path, tag_column="upos")["accuracy"] == 0
    with pytest.raises(ConfigError, match=r"run\.tagger"):
        padless.evaluate(padless.Run(ner_run, {}), path)


def test_unseen_accuracy_covers_the_words_outside_the_vocabulary(pos_run, tmp_path):
    run("evaluate", f"model={pos_run}", f"input={SAMPLE}/test.tsv", f"output={tmp_path}/s.json")
    tagger, gold = padless.load(pos_run), sample("test")
    is_correct = [
        predicted == tag
        for sentence, tagged in zip(gold, tagger.tag(s.tokens for s in gold), strict=True)
        for token, tag, predicted in zip(sentence.tokens, sentence.tags, tagged.tags, strict=True)
        if not tagger.blueprint.vocabulary.word_numbers([token])[0]
    ]
    scores = json.loads((tmp_path / "s.json").read_text())
    assert scores["unseen_tokens"] == len(is_correct)
    assert scores["unseen_accuracy"] == sum(is_correct) / len(is_correct)


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "csv", "conllu"])
def test_scoring_a_single_column_models_output_equals_scoring_the_model(suffix, ner_run, tmp_path):
    gold, output = SAMPLE / "test.tsv", tmp_path / f"tagged.{suffix}"
    run("predict", f"model={ner_run}", f"input={gold}", f"output={output}")
    out = run("evaluate", f"gold={gold}", f"predicted={output}", "tag_column=ner").out
    assert f"{padless.evaluate(ner_run, gold)['f1']:.2%}" in out
