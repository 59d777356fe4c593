from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics import accuracy_score, classification_report, f1_score

from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.schemes import TagSet, detect_scheme
from padless.tagging.formats import Sentence
from padless.tagging.scoring.evaluation import Evaluation
from padless.tagging.scoring.metrics import TagScores

WRITTEN = {  # the same entities in each scheme
    "bio": "B-P O B-L I-L I-L B-L B-P I-P O",
    "iob1": "I-P O I-L I-L I-L B-L I-P I-P O",
    "ioe": "E-P O I-L I-L E-L E-L I-P E-P O",
    "bioes": "S-P O B-L I-L E-L S-L B-P E-P O",
    "bilou": "U-P O B-L I-L L-L U-L B-P L-P O",
    "bmes": "S-P O B-L M-L E-L S-L B-P E-P O",
}


def arrays(*sentences):
    rows = [row.split() if isinstance(row, str) else row for row in sentences]
    corpus = Corpus.from_sentences(Sentence(row, row) for row in rows)
    return corpus.tag_names, corpus.tags, corpus.offsets


def adopted(scheme, *sentences):
    tagset, tags, repairs = TagSet(("O",), scheme).adopt(*arrays(*sentences))
    return " ".join(tagset.names[tag] for tag in tags), repairs


@pytest.mark.parametrize(
    ("tags", "scheme", "types"),
    [
        *((tags, scheme, {"P", "L"}) for scheme, tags in WRITTEN.items()),
        ("0 0 , 0 0 .", "plain", set()),
        ("N - - V", "plain", set()),
        ("O ORGANIZATION O CITY O E-MAIL", "bare", {"ORGANIZATION", "CITY", "E-MAIL"}),
        ("O B-creative-work I-creative-work", "bio", {"creative-work"}),
        ("O B_PER I_PER", "bio", {"PER"}),
        ("O B I O B", "bio", {""}),
        ("B M E S B E", "bmes", {""}),
        ("B-X O B-X I-X O B-X O I-X", "bio", {"X"}),  # one slip doesn't make it IOB1
        ("B-X O B-X I-X O B-X O S-X B-X", "bio", {"X"}),
        ("O I-X I-X O", "iob1", {"X"}),
        ("NOUN VERB -LRB- IN INTJ SYM", "plain", set()),
        ("N V O D N P S L E U N V", "plain", set()),  # O is a pronoun in some tag sets
        ("S-ADV NOUN VERB NOUN", "plain", set()),
        ("0 0 5 6", "plain", set()),
    ],
)
def test_detection(tags, scheme, types):
    found = detect_scheme(*arrays(tags))
    assert (found.scheme, set(found.types)) == (scheme, types)


def test_detection_reads_the_whole_file():
    assert detect_scheme(*arrays(*["O O"] * 5000, "U-X O")).scheme == "bilou"


@pytest.mark.parametrize(("source", "target"), list(product(WRITTEN, repeat=2)))
def test_any_scheme_is_read_and_written_as_any_other(source, target):
    tags, repairs = adopted(target, WRITTEN[source])
    assert tags == WRITTEN[target]
    assert repairs == sum(map(str.__ne__, WRITTEN[source].split(), tags.split()))


def test_repairs_follow_conlleval_and_stop_at_sentence_ends():
    assert adopted("bio", "O I-X I-Y I-Y", "I-Y O") == ("O B-X B-Y I-Y B-Y O", 3)
    assert adopted("bioes", "B-X O E-X B-X I-X") == ("S-X O S-X B-X E-X", 3)
    assert adopted("iob1", "I-X", "B-X B-X") == ("I-X I-X B-X", 1)


@pytest.mark.parametrize("scheme", WRITTEN)
def test_legal_means_that_nothing_needs_repair(scheme):
    prefixes = {tag[0] for tag in WRITTEN[scheme].split()} - {"O"}
    tagset = TagSet(("O", *(f"{p}-{kind}" for p in sorted(prefixes) for kind in "XY")), scheme)
    legal = tagset.legal()
    for path in product(range(len(tagset)), repeat=3):
        allowed = all(legal[a + 1, b + 1] for a, b in pairwise([-1, *path, -1]))
        assert allowed == (
            tagset.adopt(tagset.names, np.array(path), np.array([0, 3])).repairs == 0
        )


NAMES = ("O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("PER", "LOC")))
pairs = st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)) | st.sampled_from(NAMES).map(
    lambda tag: (tag, tag)
)


@settings(max_examples=100)
@given(st.lists(st.lists(pairs, min_size=1, max_size=8), min_size=1, max_size=5))
def test_the_metric_agrees_with_seqeval(sentences):
    gold, predicted = ([[pair[side] for pair in row] for row in sentences] for side in (0, 1))
    gold.append(["B-PER"])
    predicted.append(["O"])
    metric = TagScores(TagSet(NAMES, "bioes"))
    for start in range(0, len(gold), 2):
        rows = predicted[start : start + 2], gold[start : start + 2]
        numbers = [torch.tensor([NAMES.index(tag) for row in side for tag in row]) for side in rows]
        metric.update(*numbers, torch.tensor([len(row) for row in rows[0]]))

    ours = metric.compute()
    theirs = classification_report(gold, predicted, output_dict=True, zero_division=0)
    assert ours["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert set(ours["per_type"]) == set(theirs) & {"PER", "LOC"}
    for name, row in {**ours["per_type"], "micro avg": ours}.items():
        expected = [theirs[name][key] for key in ("precision", "recall", "f1-score")]
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(expected)


@pytest.mark.parametrize("scheme", WRITTEN)
@given(st.data())
def test_each_scheme_is_scored_as_seqeval_scores_it_in_bioes_letters(scheme, data):
    """seqeval's default mode knows only B, I, E and S. Illegal sequences are drawn too."""
    letters = sorted({tag[0] for tag in WRITTEN[scheme].split()} - {"O"})
    tags = st.sampled_from(["O", *(f"{letter}-{kind}" for letter in letters for kind in "XY")])
    sides = list(zip(*data.draw(st.lists(st.tuples(tags, tags), min_size=1)), strict=True))
    corpora = [Corpus.from_sentences([Sentence(side, side)]) for side in sides]
    ours = Evaluation.of_output(*corpora, TagSet(("O",), scheme)).scores()
    renamed = [[[tag.translate(str.maketrans("LUM", "ESI")) for tag in side]] for side in sides]
    assert ours["f1"] == pytest.approx(f1_score(*renamed, zero_division=0))
    assert ours["accuracy"] == pytest.approx(accuracy_score(*([list(side)] for side in sides)))
