"""Very long lines and tokens give the plain result, with bounded work and bounded caches."""

import re
import unicodedata

import pytest
import regex
import sentencex
from hypothesis import given, settings
from hypothesis import strategies as st

from padless.tagging.corpus import features
from padless.tagging.formats import decoding, raw_text, tokenizers, treebank
from padless.tagging.formats.raw_text import TextSplitter

PROSE = (
    "Dr. Odo Varga took the 9 a.m. ferry (it was late. It often is) to Port Alder. “Who is "
    "there? Is it you?” asked Mirela. Nobody said a word! The U.S. mail didn't come. "
)


def split(text, **options):
    return list(TextSplitter(**options).split([text]))


@pytest.fixture
def sentencex_inputs(monkeypatch):
    inputs, original = [], sentencex.get_sentence_boundaries

    def record(language, text):
        inputs.append(text)
        return original(language, text)

    monkeypatch.setattr(sentencex, "get_sentence_boundaries", record)
    return inputs


@pytest.mark.parametrize(
    ("limit", "values"),
    [("WINDOW_CHARACTERS", range(300, 480, 7)), ("WINDOW_QUOTES", range(4, 9))],
)
def test_windows_give_the_same_sentences_as_one_call(monkeypatch, sentencex_inputs, limit, values):
    expected = split(PROSE * 12)
    assert len(sentencex_inputs) == 2
    for value in values:
        sentencex_inputs.clear()
        monkeypatch.setattr(raw_text, limit, value)
        assert split(PROSE * 12) == expected and len(sentencex_inputs) > 2


@pytest.mark.parametrize("unit", [PROSE, "“", "« ", "' ", "`a ", "a", " ", "A. " + "b" * 40_000])
def test_sentencex_gets_bounded_windows_that_overlap_little(sentencex_inputs, unit):
    text = unit * (120_000 // len(unit))
    sentences = split(text, tokenizer="whitespace")
    assert "".join(token for tokens, _ in sentences for token in tokens) == text.replace(" ", "")
    assert max(map(len, sentencex_inputs)) <= 50_000
    assert max(len(re.findall("[“«`]|' ", window)) for window in sentencex_inputs) <= 1_000
    assert sum(map(len, sentencex_inputs)) <= 4 * len(text)


def test_a_sentence_that_is_longer_than_a_window_stays_whole(monkeypatch):
    monkeypatch.setattr(raw_text, "WINDOW_CHARACTERS", 100)
    assert [len(tokens) for tokens, _ in split("Go " + "on and " * 100 + "on. Stop.")] == [203, 2]


@settings(max_examples=150)
@given(st.text("🇳🇴🇲😀\u200d\u0301\ufe0f ", max_size=14))
def test_flags_are_paired_as_unicode_pairs_them(text):
    expected = regex.finditer(rf"(?=[{treebank.EMOJI}])\X", text)
    found = treebank.PROTECTED_TOKEN.finditer(text)
    assert [match.span() for match in found] == [match.span() for match in expected]


@settings(max_examples=60)
@given(st.text("aeé\u0301\u0316\u0323\u0344\u0f73\u0f71\u1100\u1161\u11a8ậ"))
def test_a_long_word_is_composed_as_unicodedata_composes_it(part):
    word = part * 100
    assert features.compose(word) == unicodedata.normalize("NFC", word)


def test_unicodedata_never_has_to_sort_a_long_run_of_marks(monkeypatch):
    inputs, normalize = [], unicodedata.normalize
    with monkeypatch.context() as patch:
        patch.setattr(unicodedata, "normalize", lambda form, text: inputs.append(text) or text)
        features.compose("a" + "\u0301\u0316" * 100)
    assert all(text == normalize("NFD", text) for text in inputs)


def test_a_line_of_many_blocks_is_scanned_once(tmp_path, monkeypatch):
    lines = ["a" * 1000 + "\r\n", "\n", "b" * 1000 + "\r", "c" * 1000]
    (tmp_path / "text").write_bytes("".join(lines).encode())
    scanned, re_split = [], re.split
    monkeypatch.setattr(decoding, "BLOCK_SIZE", 7)
    monkeypatch.setattr(re, "split", lambda end, text: scanned.append(text) or re_split(end, text))
    assert list(decoding.TextFile(tmp_path / "text", "utf-8").lines()) == lines
    assert "".join(scanned) == "".join(lines)


def test_the_tokenizers_cache_holds_only_a_few_short_words(monkeypatch):
    monkeypatch.setattr(treebank, "MAX_CACHED_TEXTS", 3)
    cache = treebank._tokens_of_inner_word
    cache.clear()
    assert len(treebank.treebank("a;" * 50 + " " + "b;" * 60)) == 220 and not cache
    assert len(treebank.treebank("a b c d e f")) == 6 and list(cache) == ["d", "e"]


def test_the_table_of_character_shapes_is_bounded(monkeypatch):
    monkeypatch.setattr(features, "SHAPE_TABLE", features._ShapeTable())
    monkeypatch.setattr(features, "MAX_CACHED_CHARACTERS", 3)
    assert features.shape("McDonald's") == "XxXxx'x" and len(features.SHAPE_TABLE) == 3


def test_spacy_forgets_old_words(monkeypatch):
    pytest.importorskip("spacy")
    monkeypatch.setattr(tokenizers, "SPACY_RELOAD_CHARACTERS", 10)
    tokenize = tokenizers._SpacyTokenizer("xx")
    assert "Kestrel" in tokenize("Kestrel Mills").vocab.strings
    later = tokenize("Port Alder!")
    assert list(map(str, later)) == ["Port", "Alder", "!"] and "Kestrel" not in later.vocab.strings
