"""Spans whose labels are tags, such as B-LOC, rather than entity types."""

import json

import pytest
from helpers import run
from taggers import spans_in

from padless import read

WORDS = [(0, 3), (4, 8), (9, 13), (15, 19)]  # of "New York City, Oslo"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("B-LOC I-LOC I-LOC B-LOC", [[0, 13, "LOC"], [15, 19, "LOC"]]),
        ("B-LOC B-LOC O O", [[0, 3, "LOC"], [4, 8, "LOC"]]),
        ("B_loc E_loc S_loc O", [[0, 8, "loc"], [9, 13, "loc"]]),
        ("B-A I-B B-C I-C", [[0, 3, "A"], [4, 8, "B"], [9, 13, "C"], [15, 19, "C"]]),
        ("I-LOC I-LOC O I-PER", [[0, 8, "LOC"], [15, 19, "PER"]]),
        ("B_CELL M_PROTEIN", [[0, 3, "B_CELL"], [4, 8, "M_PROTEIN"]]),
        ("B-cell", [[0, 3, "B-cell"]]),
        ("B-CELL T-CELL", [[0, 3, "B-CELL"], [4, 8, "T-CELL"]]),
        ("E-MAIL", [[0, 3, "E-MAIL"]]),
    ],
)
def test_prefixes_are_removed_only_if_the_labels_are_tags(labels, expected, write, caplog):
    spans = [[*word, label] for word, label in zip(WORDS, labels.split(), strict=False)]
    path = write(json.dumps({"text": "New York City, Oslo", "label": spans}))
    assert spans_in(read(path)) == expected
    assert ("labelled with tags" in caplog.text) == (expected != spans)


def test_a_label_that_keeps_its_prefix_gets_a_warning(write):
    path = write("1|t|Oslo won.\n1\t0\t4\tOslo\tB-LOC\n")
    assert "the span label 'B-LOC' looks like a tag" in run("inspect", f"input={path}").err
