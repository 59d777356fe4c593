"""Accuracy and entity scores, against the seqeval package."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scheme_examples import TAGS_IN_SCHEME
from seqeval.metrics import accuracy_score, classification_report, f1_score

from padless import Sentence
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.scoring.evaluation import Evaluation
from padless.tagging.scoring.metrics import TagMetrics

NAMES = ("O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("PER", "LOC")))
pairs = st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)) | st.sampled_from(NAMES).map(
    lambda tag: (tag, tag)
)


@settings(max_examples=100)
@given(st.lists(st.lists(pairs, min_size=1, max_size=8), min_size=1, max_size=5))
def test_tag_scores_agree_with_seqeval(sentences):
    gold, predicted = ([[pair[side] for pair in row] for row in sentences] for side in (0, 1))
    gold.append(["B-PER"])
    predicted.append(["O"])
    metric = TagMetrics(TagSet(NAMES, "bioes"))
    for start in range(0, len(gold), 2):
        rows = predicted[start : start + 2], gold[start : start + 2]
        ids = [torch.tensor([NAMES.index(tag) for row in side for tag in row]) for side in rows]
        metric.update(*ids, torch.tensor([len(row) for row in rows[0]]))

    ours = metric.compute()
    report = classification_report(gold, predicted, output_dict=True, zero_division=0)
    assert ours["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert set(ours["per_type"]) == set(report) & {"PER", "LOC"}
    for name, row in {**ours["per_type"], "micro avg": ours}.items():
        expected = [report[name][key] for key in ("precision", "recall", "f1-score")]
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(expected)


@pytest.mark.parametrize("scheme", TAGS_IN_SCHEME)
@given(st.data())
def test_each_scheme_scores_as_seqeval_does_after_renaming_its_prefixes_to_bioes(scheme, data):
    """seqeval's default mode knows only B, I, E and S. Illegal sequences are drawn too."""
    letters = sorted({tag[0] for tag in TAGS_IN_SCHEME[scheme].split()} - {"O"})
    tags = st.sampled_from(["O", *(f"{letter}-{kind}" for letter in letters for kind in "XY")])
    sides = list(zip(*data.draw(st.lists(st.tuples(tags, tags), min_size=1)), strict=True))
    corpora = [Corpus.from_sentences([Sentence(side, side)]) for side in sides]
    ours = Evaluation.of_output(*corpora, TagSet(("O",), scheme)).scores()
    renamed = [[[tag.translate(str.maketrans("LUM", "ESI")) for tag in side]] for side in sides]
    assert ours["f1"] == pytest.approx(f1_score(*renamed, zero_division=0))
    assert ours["accuracy"] == pytest.approx(accuracy_score(*([list(side)] for side in sides)))
