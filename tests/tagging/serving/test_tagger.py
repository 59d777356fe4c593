import io
import json
import re
import shutil
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pytest
import torch
from helpers import ROOT, checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from taggers import sample

import padless
from padless.tagging import tagger as tagging
from padless.tagging.corpus.download import SAMPLE
from padless.tagging.formats.raw_text import TextSplitter


def test_a_sentence_is_tagged_alike_in_any_company_and_order_is_kept(ner_run, monkeypatch):
    tagger, sentences = padless.load(ner_run), [[], *(s.tokens for s in sample("test")), []]
    alone = [tagger.tag([tokens])[0] for tokens in sentences]
    monkeypatch.setattr(tagging, "WINDOW", 150)
    monkeypatch.setattr(tagger._choice.path, "batch_tokens", 40)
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
    monkeypatch.setattr(tagger._choice.path, "tag", lambda groups: sizes.extend(map(len, groups)))
    tagger.tag([["a", "b"]] * 25)
    assert sizes == [10, 10, 5]


def test_streaming_reads_only_a_window_ahead(pos_run, monkeypatch):
    monkeypatch.setattr(tagging, "WINDOW", 100)
    numbers = count()
    first = list(islice(padless.load(pos_run).stream([str(n)] for n in numbers), 3))
    assert [sentence.tokens for sentence in first] == [["0"], ["1"], ["2"]]
    assert next(numbers) <= 100


def test_odd_input(pos_run):
    tagger = padless.load(pos_run / "model")
    assert tagger.tag([]) == tagger.tag_text("") == tagger.tag_text(" \n\n") == []
    (odd,) = tagger.tag([["東京", "", "🙂", "x" * 5000]])
    assert len(odd.tags) == 4 and all(0 < score <= 1 for score in odd.scores)
    composed, decomposed = tagger.tag([["a", "café"], ["a", "cafe\u0301"]])
    assert (
        composed.scores == pytest.approx(decomposed.scores) and decomposed.tokens[1] == "cafe\u0301"
    )
    assert [len(tagger.tag([tokens])[0].tags) for tokens in ([""], ["", ""])] == [1, 2]


def test_a_sentence_may_be_anything_that_has_tokens(pos_run):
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
def test_anything_else_is_refused_with_its_position(method, argument, message, pos_run):
    with pytest.raises(TypeError, match=re.escape(message)):
        list(getattr(padless.load(pos_run), method)(argument))


@pytest.mark.parametrize("lines", [["Ada lives in", "the city."], ["Ada lives", "", "so do we"]])
def test_lines_need_no_line_ends_and_a_string_is_its_lines(lines, pos_run):
    tagger, text = padless.load(pos_run), "\n".join(lines)
    expected = tagger.tag_text(text)
    assert " ".join(token for s in expected for token in s.tokens).rstrip(" .") == " ".join(
        text.rstrip(".").split()
    )
    for given_as in (lines, text, io.StringIO(text)):
        assert list(tagger.stream_text(given_as)) == expected


def test_only_raw_text_needs_sentencex(pos_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    assert padless.load(pos_run).tag([["the"]])[0].tags == ["DET"]
    with pytest.raises(padless.PadlessError, match=r"Python 3\.11"):
        padless.load(pos_run).tag_text("The door.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Time flies. So do we.", ["Time flies .", "So do we ."]),
        (
            'Dr. Lee didn’t say "it\'s $4.50", did she?',
            ['Dr. Lee did n’t say " it \'s $ 4.50 " , did she ?'],
        ),
        (
            "A well-known e-mail (see https://example.org/a?b=1).",
            ["A well - known e-mail ( see https://example.org/a?b=1 ) ."],
        ),
        ("Ask @kim or kim@example.org #now :)", ["Ask @kim or kim@example.org #now :)"]),
        (
            "A title\r\nA line that is\r\nwrapped.\n\nlast",
            ["A title", "A line that is wrapped .", "last"],
        ),
    ],
)
def test_raw_text_is_split_as_treebanks_split_it(text, expected):
    assert [
        " ".join(tokens) for tokens, _ in TextSplitter().split(text.splitlines(True))
    ] == expected


@settings(max_examples=300)
@given(
    st.text()
    | st.text("ab AB.,!?'\"`’“-@#:/\n\t\xa0()…。")
    | st.lists(st.sampled_from(["can", "not", "n't", "'s", " ", ".", "''", "gonna", "'"])).map(
        "".join
    )
)
def test_splitting_loses_nothing_and_offsets_are_true(text):
    found = [
        pair
        for sentence in TextSplitter().split(text.splitlines(True))
        for pair in zip(*sentence, strict=True)
    ]
    assert all(token == text[start:end] != "" for token, (start, end) in found)
    assert "".join(token for token, _ in found) == "".join(text.split())


def test_entities_in_raw_text_have_character_offsets(ner_run):
    text = "Héllo 🙂.\r\n\r\n" + "\n".join("  ".join(s.tokens) for s in sample()[:60])
    entities = [entity for s in padless.load(ner_run).tag_text(text) for entity in s.entities]
    assert any(entity.end - entity.start > 1 for entity in entities)
    assert all(text[entity.start_char : entity.end_char] == entity.text for entity in entities)


@pytest.mark.slow
def test_tagging_needs_the_model_folder_alone_and_no_lightning_or_pickle(pos_run, tmp_path):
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


def test_loading_leaves_the_callers_seed_alone(pos_run):
    before = torch.get_rng_state()
    padless.load(pos_run)
    assert torch.get_rng_state().equal(before)


def edited(run, folder, edit):
    shutil.copytree(run / "model", folder)
    description = json.loads((folder / "model.json").read_text())
    edit(description)
    (folder / "model.json").write_text(json.dumps(description))
    return folder


@pytest.mark.parametrize(
    "target",
    [
        "os.system",
        "outside.Head",
        "padless.model.heads.Tensor",
        "padless.model.build.import_module",
        "padless.model.heads.nn.Linear",
    ],
)
def test_only_this_packages_modules_are_built(target, pos_run, tmp_path, monkeypatch):
    (tmp_path / "outside.py").write_text("raise SystemExit('this was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    folder = edited(pos_run, tmp_path / "m", lambda d: d["network"]["head"].update(_target_=target))
    with pytest.raises(padless.ModelError, match=r"model\.head"):
        padless.load(folder)


def test_the_caller_may_trust_other_modules(pos_run, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from padless.model.heads import Softmax\nclass Head(Softmax): ..."
    )
    monkeypatch.syspath_prepend(tmp_path)
    folder = edited(
        pos_run, tmp_path / "m", lambda d: d["network"]["head"].update(_target_="mine.Head")
    )
    with pytest.raises(padless.ModelError, match="trust_code"):
        padless.load(folder)
    assert padless.load(folder, trust_code=True).tag([["the"]])[0].tags == ["DET"]


@pytest.mark.parametrize("damage", [None, b"", b"{}", b"[1]", "half"])
@pytest.mark.parametrize("name", ["model.json", "vocabulary.json", "weights.safetensors"])
def test_a_damaged_model_names_the_file(name, damage, pos_run, tmp_path):
    path = shutil.copytree(pos_run / "model", tmp_path / "m") / name
    content = path.read_bytes()
    path.unlink()
    if damage is not None:
        path.write_bytes(content[: len(content) // 2] if damage == "half" else damage)
    with pytest.raises(padless.ModelError, match=name):
        padless.load(tmp_path / "m")


@pytest.mark.parametrize("byte", [b"\xff", b"\x7f", b"\0"])
def test_overwritten_weights_are_noticed(byte, pos_run, tmp_path):
    path = shutil.copytree(pos_run / "model", tmp_path / "m") / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-64] + byte * 64)
    with pytest.raises(padless.ModelError, match=r"weights\.safetensors is damaged"):
        padless.load(path.parent)


def test_an_overwritten_checkpoint_is_noticed(pos_run, tmp_path):
    content = (pos_run / "checkpoints/last.ckpt").read_bytes()
    weights = checkpoint(pos_run)["state_dict"]["network.head.linear.weight"].numpy().tobytes()
    (tmp_path / "a.ckpt").write_bytes(content.replace(weights, bytes(len(weights))))
    with pytest.raises(padless.ModelError, match=r"a\.ckpt is damaged"):
        padless.load(tmp_path / "a.ckpt")


def test_nan_is_noticed_in_a_checkpoint(pos_run, tmp_path):
    content = checkpoint(pos_run)
    content["state_dict"]["network.head.linear.bias"][0] = torch.nan
    torch.save(content, tmp_path / "a.ckpt")
    for open_it in (padless.load, padless.TaggingModule.load_from_checkpoint):
        with pytest.raises(padless.ModelError, match=r"a\.ckpt is damaged: \S+ holds NaN"):
            open_it(tmp_path / "a.ckpt")


@pytest.mark.parametrize("fixture", ["pos_run", "ner_run"])
def test_weights_that_overflow_give_an_error_and_never_nan(fixture, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(fixture) / "model", tmp_path / "m")
    weights = load_file(folder / "weights.safetensors")
    save_file({name: w * 0 + 3e38 for name, w in weights.items()}, tmp_path / "huge")
    (tmp_path / "huge").replace(folder / "weights.safetensors")
    with pytest.raises(padless.ModelError, match="NaN"):
        padless.load(folder).tag([["the", "door"]])


def test_a_newer_format_asks_for_an_upgrade(pos_run, tmp_path):
    with pytest.raises(padless.ModelError, match=r"format 3.*Upgrade"):
        padless.load(edited(pos_run, tmp_path / "m", lambda d: d.update(format=3)))


def test_every_public_name_exists():
    assert [getattr(padless, name).__name__ for name in padless.__all__] == padless.__all__
