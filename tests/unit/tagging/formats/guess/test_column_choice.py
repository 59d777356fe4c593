"""Guessing which column holds the tags."""

import pytest

from padless import Sentence, read


@pytest.mark.parametrize("index", ["", "{}\t"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_outer_layer_of_nested_entities_is_chosen_in_any_column_order(index, order, write):
    rows = [
        ("Bank", "B-ORG", "O"),
        ("of", "I-ORG", "O"),
        ("Ulm", "I-ORG", "B-LOC"),
        ("is", "O", "O"),
    ]
    lines = [index.format(n) + "\t".join([a, *b[::order]]) for n, (a, *b) in enumerate(rows, 1)]
    assert next(read(write("\n".join(lines)))).tags == ["B-ORG", "I-ORG", "I-ORG", "O"]


@pytest.mark.parametrize("tags", [["0", "0", "0", "B-LOC"], ["-", "-", "-", "LOC_B"]])
def test_an_entity_column_in_any_notation_is_preferred_to_parts_of_speech(tags, write):
    rows = zip("1234", ["We", "flew", "to", "Ulm"], ["PRP", "VBD", "TO", "NNP"], tags, strict=True)
    assert next(read(write("".join("\t".join(row) + "\n" for row in rows)))).tags == tags


@pytest.mark.parametrize("tags", ["O B-LOC", "O LOC-B", "ADP PROPN"])
def test_the_tags_of_a_sentence_may_come_before_its_tokens(tags, write_files):
    write_files({"rows.tsv": "".join(f"{tags}\tto {city}\n" for city in ("Oslo", "Lima", "Bern"))})
    assert next(read("rows.tsv")) == Sentence(["to", "Oslo"], tags.split())


@pytest.mark.parametrize(
    "between", ["I-VC I-PC I-NC O", "PRO-S ADP PROPN X", "NN-S NN-S NN-S P", "a=1\tb=1 " * 4]
)
def test_chunks_parts_of_speech_and_features_are_not_taken_for_entities(between, write):
    tags = ["O", "O", "B-LOC", "O"]
    rows = zip(["Flew", "to", "Ulm", "."], between.strip().split(" "), tags, strict=True)
    assert next(read(write("".join("\t".join(row) + "\n" for row in rows)))).tags == tags
