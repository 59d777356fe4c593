"""Naming the formats that aren't read, without refusing files that only resemble them."""

import json

import pytest

from padless import DataError, read

MARKED = [
    "[PER]Edda Voss[/PER]",
    "<PER>Edda</PER>",
    '<ENAMEX TYPE="PERSON">Edda Voss</ENAMEX>',
    "<START:person> Edda Voss <END>",
    "[Edda Voss](person)",
    "[Edda Voss PER]",
    "[PER Edda Voss]",
    "<Edda Voss:PS>",
    '[Edda Voss]{"entity": "person"}',
    "[person : Edda Voss]",
]
RASA_EXAMPLE = {"text": "dim the porch", "entities": [{"start": 8, "end": 13, "entity": "room"}]}


@pytest.mark.parametrize("marked", MARKED)
@pytest.mark.parametrize(
    "text", ["It rained .\n{0} opened a shop .\n", "\n{0} left .\n{0} won .\n"]
)
def test_inline_markup_is_named_but_can_be_read_as_plain_text(marked, text, write):
    path = write(text.format(marked))
    with pytest.raises(DataError, match=r"line 2: .*inline markup"):
        list(read(path))
    assert len(list(read(path, tagged=False))) == 2


@pytest.mark.parametrize(
    "content",
    [
        "<b>Oslo</b> B-LOC\nwon O\n",
        "<b>Oslo</b> name\nwon verb\n\nwe name\nwon verb\n",
        "<b>Oslo</b>\tname\nwon\tverb\n",
        "<b>Oslo</b>/PROPN won/VERB\n",
        "tokens,tags\n<b>Oslo</b> won,name verb\n",
    ],
)
def test_the_tokens_of_a_tagged_file_may_hold_markup(content, write):
    assert next(read(write(content))).tokens == ["<b>Oslo</b>", "won"]


@pytest.mark.parametrize(
    "content",
    [
        "nlu:\n\n  # lamps\n  - intent: dim\n    examples: |\n      - dim the lamp\n",
        "## intent:dim\n- dim the [porch](room)\n",
        json.dumps({"rasa_nlu_data": {"common_examples": [RASA_EXAMPLE]}}, indent=2),
    ],
)
def test_each_of_rasas_formats_is_named(content, write):
    with pytest.raises(DataError, match="Rasa"):
        read(write(content))


def test_dataturks_is_named_after_an_unannotated_first_record(write):
    spans = [{"label": ["LOC"], "points": [{"start": 0, "end": 3, "text": "Oslo"}]}]
    records = [{"content": "Oslo", "annotation": annotation} for annotation in (None, spans)]
    with pytest.raises(DataError, match=r"line 2: .*Dataturks"):
        list(read(write("\n".join(map(json.dumps, records)))))


@pytest.mark.parametrize(
    "record",
    [
        {"tokens": ["1", "2"], "lemmas": ["one", "two"], "tags": ["N", "N"]},
        {"tokens": [1, 2], "pos": ["n", "n"], "tags": ["N", "N"]},
        {"tokens": [1, 2], "mine": ["N", "N"]},
    ],
)
def test_tokens_that_are_numbers_are_read_unless_they_may_be_word_ids(record, write):
    (sentence,) = read(write(json.dumps(record)))
    assert (sentence.tokens, sentence.tags) == (["1", "2"], ["N", "N"])
