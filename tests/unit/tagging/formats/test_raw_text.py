"""Splitting raw text into sentences and tokens."""

import runpy
import textwrap

import pytest
from helpers import ROOT
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer

from padless import ConfigError
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.treebank import (
    PROTECTED_TOKEN,
    find_offsets,
    normalize_characters,
    tokenize_uncached,
    treebank,
)

PROSE = (
    "The ferry to Port Alder leaves at nine, and Mirela Tonn has never once missed it. She works "
    "for Kestrel Mills in New Harbour, where the old North Sea fleet used to winter. On Fridays "
    "Dr. Odo Varga comes along with the post from Saint Brede. Nobody else does."
)


def split(text, **options):
    return [" ".join(tokens) for tokens, _ in TextSplitter(**options).split(text.splitlines(True))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hi👩‍👩‍👧you🇳🇴🇲🇹ok👍🏽!", ["Hi 👩‍👩‍👧 you 🇳🇴 🇲🇹 ok 👍🏽 !"]),
        ("Top1️⃣ ❤️❤️ @kim😍", ["Top 1️⃣ ❤️ ❤️ @kim 😍"]),
        (
            "See www.a.no/b—or «www.a.no/c», ‘www.a.no/d’",
            ["See www.a.no/b — or « www.a.no/c » , ‘ www.a.no/d ’"],
        ),
        ("At https://a.no/x😍 or kim@a.no”", ["At https://a.no/x 😍 or kim@a.no ”"]),
        ("Oslo–Rome is ‘far’.", ["Oslo – Rome is ‘ far ’ ."]),
        ('"Stop." she said.', ['" Stop . " she said .']),
        ("“We left. Dr. Lee stayed.” Fine.", ["“ We left .", "Dr. Lee stayed . ”", "Fine ."]),
        ('It says "we left. he stayed" here.', ['It says " we left .', 'he stayed " here .']),
        ("Go (it is near. Walk there) now.", ["Go ( it is near .", "Walk there ) now ."]),
        (
            '"Is it?" she asked of the "U.S." team.',
            ['" Is it ? " she asked of the " U.S. " team .'],
        ),
    ],
)
def test_punctuation_and_emoji_are_split_from_words_and_urls(text, expected):
    assert split(text) == expected


PIECES = [*"aÉ1_ .,:;'’()]»«$&-?\t‒😀", "..", " . ", "n't", "'s", "'Re", "'tis", "'twas", " :)"]
PIECES += ["cannot", "Wanna", "d'ye", "more'n", "gonna", "www.a.no", '"']


def nltk_offsets(sentence):
    """Return the offsets of the protected tokens, and of NLTK's tokens for all the rest."""
    protected = [match.span() for match in PROTECTED_TOKEN.finditer(normalize_characters(sentence))]
    rest = PROTECTED_TOKEN.sub(lambda match: " " * len(match[0]), normalize_characters(sentence))
    return sorted([*protected, *NLTKWordTokenizer().span_tokenize(rest)])


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("gonna'tis'twas ,,a ,,1 (don't's) it's'")
@example("It ends. ') :) ")
def test_the_treebank_tokenizer_matches_nltk_on_the_whole_sentence(sentence):
    tokens = treebank(sentence)
    assert find_offsets(tokens, sentence) == nltk_offsets(sentence)
    assert tokens == tokenize_uncached(sentence)


def test_the_treebank_tokenizer_matches_nltk_on_a_real_corpus(real_data):
    lines = (real_data / "ud_ewt/en_ewt-ud-dev.conllu").read_text("utf-8").split("\n")
    sentences = [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    assert len(sentences) == 2001
    for sentence in sentences:
        assert find_offsets(treebank(sentence), sentence) == nltk_offsets(sentence)


def test_changing_a_sentences_tokens_does_not_change_the_cache():
    treebank("Stop.").append("x")
    assert treebank("Stop.") == ["Stop", "."]


@pytest.mark.parametrize("width", [30, 40, 50, 60, 66, 72, 80, 100])
def test_wrapped_prose_is_split_as_if_it_were_one_line(width):
    wrapped = textwrap.fill(PROSE, width)
    assert split(wrapped) == split(PROSE) and len(split(PROSE)) == 4
    assert split(f"News\n{wrapped}\n\nend") == ["News", *split(PROSE), "end"]


@pytest.mark.parametrize(
    "lines",
    [
        ["wake me at six", "what time is it ?", "play some jazz", "is it raining ?"],
        ["Book a table for two", "Play some jazz music", "What time is it ?", "Turn off the light"],
        [
            "I want pizza",
            "show me all the flights from leeds to cork on monday",
            "why",
            "who won ?",
        ],
        [
            "Harbour board votes to rebuild the northern pier before next winter",
            "Ferry firm promises cheaper fares for islanders from early spring",
        ],
    ],
)
def test_a_list_of_commands_or_headlines_is_split_at_its_line_ends(lines):
    assert split("\n".join(lines)) == lines


def test_the_line_breaks_option_overrides_the_guess():
    text = "to New\nYork\n\nand back"
    assert split(text, line_breaks="space") == ["to New York", "and back"]
    assert split(text) == ["to New", "York", "and back"]
    assert split("We go to\nthe sea.", line_breaks="sentence") == ["We go to", "the sea ."]


def test_a_very_long_paragraph_is_cut_between_sentences(monkeypatch):
    monkeypatch.setattr("padless.tagging.formats.guess.line_wrapping.LONGEST_BLOCK", 300)
    wrapped = "\n".join([textwrap.fill(PROSE, 70)] * 9)
    assert split(wrapped) == split(PROSE) * 9


def test_the_language_option_selects_the_abbreviations():
    text = "Das gilt bzw. Sie gehen. Gut."
    assert len(split(text, language="de")) == len(split(text, language="de-AT")) == 2
    assert len(split(text)) == 3


def test_a_tokenizer_function_may_skip_text_but_may_not_change_it():
    assert split("a-b c!", tokenizer=lambda text: ["a", "b c", " "[:0]]) == ["a - b c !"]
    with pytest.raises(ConfigError, match="'A', which doesn't follow"):
        split("a b", tokenizer=lambda text: text.upper().split())


@pytest.mark.parametrize(
    "option", [{"language": "german"}, {"tokenizer": "bert"}, {"line_breaks": "none"}]
)
def test_an_unknown_language_tokenizer_or_line_breaks_value_is_rejected(option):
    with pytest.raises(ConfigError, match=f"{next(iter(option))} must be"):
        ReadOptions(**option)


def test_the_english_web_treebank_is_split_no_worse_than_in_format_1(real_data):
    scores = runpy.run_path(f"{ROOT}/benchmarks/splitting.py")["scores"]
    tokens, sentences = scores(real_data / "ud_ewt/en_ewt-ud-test.conllu", TextSplitter())
    assert tokens >= 98.07 and sentences >= 82.75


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
    assert split(text) == expected


@settings(max_examples=300)
@given(
    st.text()
    | st.text("ab AB.,!?'\"`’“-@#:/\n\t\xa0()…。")
    | st.lists(st.sampled_from(["can", "not", "n't", "'s", " ", ".", "''", "gonna", "'"])).map(
        "".join
    )
)
def test_splitting_loses_no_characters_and_offsets_match_the_tokens(text):
    found = [
        pair
        for sentence in TextSplitter().split(text.splitlines(True))
        for pair in zip(*sentence, strict=True)
    ]
    assert all(token == text[start:end] != "" for token, (start, end) in found)
    assert "".join(token for token, _ in found) == "".join(text.split())
