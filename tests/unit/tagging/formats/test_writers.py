"""Writing tagged sentences, and the notice about tokens that can't be read back unchanged."""

import logging
from functools import partial
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import padless
from padless.tagging.formats import writers
from padless.tagging.formats.conllu_writers import OutputField, conllu

WRITERS = {"columns": writers.columns, "conllu": partial(conllu, outputs=[OutputField(3)])}
PARTS = ["a", "#", " ", " = ", '"', "'", "[", "]", "{", "-", "DOCSTART", "\t", "\ufeff", "1", ","]
tokens = st.text() | st.lists(st.sampled_from(PARTS), min_size=1, max_size=5).map("".join)


def write_sentences(file_format, rows):
    """Return the written text, and the notices that were logged."""
    sentences = [padless.Tagged(row, ["NOUN"] * len(row)) for row in rows]
    with patch.object(logging.getLogger("padless"), "warning") as warning:
        text = "".join(WRITERS[file_format](sentences))
    return text, [call.args[0] % call.args[1:] for call in warning.call_args_list]


@pytest.mark.parametrize("file_format", WRITERS)
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(token=tokens, place=st.integers(0, 2))
@example(token="", place=1)
@example(token="-DOCSTART-", place=1)
@example(token="# text = hi", place=0)
@example(token='"a""b"', place=1)
def test_a_written_token_is_read_back_unchanged_or_gets_a_notice(file_format, token, place, write):
    rows = [["We", "left"], ["So", "did", "they"]]
    rows[0].insert(place, token)
    text, notices = write_sentences(file_format, rows)
    assert notices or [sentence.tokens for sentence in padless.read(write(text))] == rows


def test_the_notice_counts_the_changed_tokens_and_names_the_first():
    usual = ["#", "#tag", '"', "''", "[", "a b", "--", "start", "=", "東京"]
    assert write_sentences("columns", [usual])[1] == []
    (notice,) = write_sentences("columns", [usual, ["a", "-DOCSTART-", "# text = hi", '"a""b"']])[1]
    assert notice.startswith("3 tokens") and "'-DOCSTART-' in sentence 2" in notice


@pytest.mark.parametrize("file_format", WRITERS)
def test_a_space_is_written_as_a_token_and_read_back(file_format, write):
    rows = [[" ", "비", " ", "온", "  "], ["다", " "]]
    text, notices = write_sentences(file_format, rows)
    assert ([sentence.tokens for sentence in padless.read(write(text))], notices) == (rows, [])


@pytest.mark.parametrize("file_format", WRITERS)
def test_empty_sentences_are_left_out_with_a_notice(file_format):
    text, (notice,) = write_sentences(file_format, [[], ["We", "left"], []])
    assert text == write_sentences(file_format, [["We", "left"]])[0]
    assert notice.startswith("left out 2 empty sentences")
