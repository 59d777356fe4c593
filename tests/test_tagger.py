import json
import shutil
import subprocess
import sys
from itertools import count, islice

import pytest
import torch
from helpers import ROOT, sample
from hypothesis import given, settings
from hypothesis import strategies as st

import padless
from padless import tagger as tagging
from padless.formats.raw_text import split_text


def test_a_sentence_is_tagged_alike_in_any_company_and_order_is_kept(ner_run, monkeypatch):
    tagger, sentences = padless.load(ner_run), [[], *(s.tokens for s in sample("test")), []]
    alone = [tagger.tag([tokens])[0] for tokens in sentences]
    monkeypatch.setattr(tagging, "WINDOW", 150)
    monkeypatch.setattr(tagging, "BATCH_TOKENS", 40)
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
    with pytest.raises(TypeError, match="tag_text"):
        tagger.tag(["Time flies"])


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
    assert [" ".join(tokens) for tokens, _ in split_text(text.splitlines(True))] == expected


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
        for sentence in split_text(text.splitlines(True))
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


def test_a_newer_format_asks_for_an_upgrade(pos_run, tmp_path):
    with pytest.raises(padless.ModelError, match=r"format 2.*Upgrade"):
        padless.load(edited(pos_run, tmp_path / "m", lambda d: d.update(format=2)))


def test_every_public_name_exists():
    assert [getattr(padless, name).__name__ for name in padless.__all__] == padless.__all__
