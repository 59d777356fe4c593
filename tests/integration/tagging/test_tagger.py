"""Tagging sentences and raw text with a trained `Tagger`."""

import io
import re
import shutil
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pytest
from helpers import ROOT
from taggers import sample

import padless
from padless.tagging import tagger as tagging
from padless.tagging.corpus.download import SAMPLE


def test_a_sentence_is_tagged_the_same_in_any_batch_and_the_order_is_kept(ner_run, monkeypatch):
    tagger, sentences = padless.load(ner_run), [[], *(s.tokens for s in sample("test")), []]
    alone = [tagger.tag([tokens])[0] for tokens in sentences]
    monkeypatch.setattr(tagging, "WINDOW", 150)
    monkeypatch.setattr(tagger._selection.predictor, "batch_tokens", 40)
    for together, expected in zip(tagger.tag(sentences), alone, strict=True):
        assert (together.tokens, together.tags) == (expected.tokens, expected.tags)
        assert together.scores == pytest.approx(expected.scores, abs=1e-4)
        assert [e.score for e in together.entities] == pytest.approx(
            [e.score for e in expected.entities], abs=1e-4
        )
    entities = [(sentence, entity) for sentence in alone for entity in sentence.entities]
    assert len(entities) == sum(tag[0] == "B" for s in alone for tag in s.tags) > 10
    for sentence, entity in entities:
        assert sentence.tags[entity.start] == f"B-{entity.type}"
        assert 0 < entity.score <= min(sentence.scores[entity.start : entity.end]) + 1e-5


def test_many_tags_make_batches_smaller(ner_run, monkeypatch):
    tagger, sizes = padless.load(ner_run), []
    monkeypatch.setattr(tagging, "BATCH_SCORES", 20 * len(tagger.blueprint.vocabulary.tags))
    monkeypatch.setattr(
        tagger._selection.predictor, "tag", lambda groups: sizes.extend(map(len, groups))
    )
    tagger.tag([["a", "b"]] * 25)
    assert sizes == [10, 10, 5]


def test_streaming_reads_only_a_window_ahead(pos_run, monkeypatch):
    monkeypatch.setattr(tagging, "WINDOW", 100)
    numbers = count()
    first = list(islice(padless.load(pos_run).stream([str(n)] for n in numbers), 3))
    assert [sentence.tokens for sentence in first] == [["0"], ["1"], ["2"]]
    assert next(numbers) <= 100


def test_empty_input_and_unusual_tokens_are_tagged(pos_run):
    tagger = padless.load(pos_run / "model")
    assert tagger.tag([]) == tagger.tag_text("") == tagger.tag_text(" \n\n") == []
    (odd,) = tagger.tag([["東京", "", "🙂", "x" * 5000]])
    assert len(odd.tags) == 4 and all(0 < score <= 1 for score in odd.scores)
    composed, decomposed = tagger.tag([["a", "café"], ["a", "cafe\u0301"]])
    assert composed.scores == pytest.approx(decomposed.scores)
    assert decomposed.tokens[1] == "cafe\u0301"
    assert [len(tagger.tag([tokens])[0].tags) for tokens in ([""], ["", ""])] == [1, 2]


def test_a_sentence_may_be_any_object_that_has_tokens(pos_run):
    tagger, lists = padless.load(pos_run), [sentence.tokens for sentence in sample("test")]
    expected = tagger.tag(lists)
    records = [{"id": n, "tokens": tokens} for n, tokens in enumerate(lists)]
    for given_as in (padless.read(SAMPLE / "test.tsv"), records, map(np.array, lists), expected):
        assert tagger.tag(given_as) == expected


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("tag", ["Time flies"], "sentences[0] is 'Time flies', not a list of tokens; for raw"),
        ("tag", [["a"], None], "sentences[1] is None"),
        ("tag", [["a"], 7], "sentences[1] is 7"),
        ("tag", [{"a", "b"}], "sentences[0] is {"),
        ("tag", [{"id": 1, "words": ["a"]}], "sentences[0] is {'id'"),
        ("tag", [{"tokens": "a b"}], "sentences[0] is {'tokens'"),
        ("tag", [["a"], ["b", None]], "sentences[1][1] is None"),
        ("tag", [["in", 1999]], "sentences[0][1] is 1999"),
        ("tag", [["a", float("nan")]], "sentences[0][1] is nan"),
        ("tag", [(["a"], ["N"])], "sentences[0][0] is ['a']"),
        ("tag_text", ["One.", "Two."], "one string"),
        ("stream_text", {"text": "One."}, "not a dict"),
        ("stream_text", ["One.", b"Two."], "lines[1] is b'Two.'"),
    ],
)
def test_input_of_the_wrong_type_is_rejected_with_its_position(method, argument, message, pos_run):
    with pytest.raises(TypeError, match=re.escape(message)):
        list(getattr(padless.load(pos_run), method)(argument))


@pytest.mark.parametrize("lines", [["Ada lives in", "the city."], ["Ada lives", "", "so do we"]])
def test_stream_text_gives_the_same_result_for_a_list_a_string_and_a_file(lines, pos_run):
    tagger, text = padless.load(pos_run), "\n".join(lines)
    expected = tagger.tag_text(text)
    joined = " ".join(token for s in expected for token in s.tokens)
    assert joined.rstrip(" .") == " ".join(text.rstrip(".").split())
    for given_as in (lines, text, io.StringIO(text)):
        assert list(tagger.stream_text(given_as)) == expected


def test_only_raw_text_needs_sentencex(pos_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    assert padless.load(pos_run).tag([["the"]])[0].tags == ["DET"]
    with pytest.raises(padless.PadlessError, match=r"Python 3\.11"):
        padless.load(pos_run).tag_text("The door.")


def test_entities_in_raw_text_have_character_offsets(ner_run):
    text = "Héllo 🙂.\r\n\r\n" + "\n".join("  ".join(s.tokens) for s in sample()[:60])
    entities = [entity for s in padless.load(ner_run).tag_text(text) for entity in s.entities]
    assert any(entity.end - entity.start > 1 for entity in entities)
    assert all(text[entity.start_char : entity.end_char] == entity.text for entity in entities)


@pytest.mark.slow
def test_tagging_needs_only_the_model_folder_and_no_lightning_or_pickle(pos_run, tmp_path):
    folder = shutil.copytree(pos_run / "model", tmp_path / "anywhere")
    program = (
        "import sys, padless; assert 'torch' not in sys.modules;"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and sys.exit('a pickle'));"
        f"print(padless.load({str(folder)!r}).tag([['the']])[0].tags);"
        "assert not {'lightning', 'hydra'} & {*sys.modules}"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "src", capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("['DET']\n", "")
