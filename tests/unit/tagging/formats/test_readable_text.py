"""The output of `format=text`."""

import pytest

from padless import Entity, Tagged
from padless.tagging.formats.raw_text import TextSplitter
from padless.tagging.formats.readable_text import ReadableText
from padless.tagging.formats.record_writers import Record


def record_of(text, entity, tokenizer="treebank"):
    splitter = TextSplitter(tokenizer=tokenizer, line_breaks="space")
    ((tokens, offsets),) = splitter.split_paragraph(text, 100)
    entities = [Entity("LOC", *entity, "", 1.0)]
    return Record({}, Tagged(tokens, ["X"] * len(tokens), [], entities, offsets), text, 100)


@pytest.mark.parametrize(
    ("text", "entity", "tokenizer", "expected"),
    [
        ("私は東京に行く。", (2, 4), "characters", "私は[東京 LOC]に行く。"),
        ("私は\u3000東\n京 NOW", (2, 4), "characters", "私は\u3000[東京 LOC] NOW"),
        (" Don’t  go (to\tNew\r\nYork)!", (5, 7), "treebank", "Don’t  go (to\t[New York LOC])!"),
        ("In\x1fOslo", (1, 2), "treebank", "In [Oslo LOC]"),
        ("Winston-Salem.", (0, 3), "treebank", "[Winston-Salem LOC]."),
    ],
)
def test_entities_are_marked_in_the_text_as_it_was_written(text, entity, tokenizer, expected):
    written = ReadableText([True], colour=False).lines([record_of(text, entity, tokenizer)])
    assert written.text == expected + "\n"


def test_tokenized_input_and_tags_after_words_get_spaces():
    record = record_of("To Oslo.", (1, 2))
    assert ReadableText([False], False).lines([record]).text == "To/X Oslo/X ./X\n"
    tokenized = [Record({}, record.tagged), Record({}, Tagged([]))]
    assert ReadableText([True], False).lines(tokenized).text == "To [Oslo LOC] .\n\n"


@pytest.mark.parametrize(("tag", "expected"), [("X", "東/X京/X 2/X"), ("名", "東/名 京/名 2/名")])
def test_japanese_gets_a_space_after_a_tag_only_if_its_end_would_not_show(tag, expected):
    record = record_of("東京2", (0, 1), "characters")
    record.tagged.tags = [tag] * 3
    assert ReadableText([False], False).lines([record]).text == expected + "\n"
