"""The spelling and gazetteer features of a word."""

import pytest
from taggers import sentences_of

from padless import Vocabulary
from padless.batch import UNKNOWN
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.features import shape
from padless.tagging.corpus.gazetteers import label_gazetteer_files, read_gazetteers


def test_an_unseen_word_has_the_unknown_id_but_keeps_its_characters_and_features(tmp_path):
    (tmp_path / "towns.txt").write_text("Oslo\nSan José\nLima\n", encoding="utf-8")
    corpus = Corpus.from_sentences(sentences_of("Oslo/N singing/V ringing/V San/N Jose/N"))
    vocabulary = Vocabulary().grown(
        corpus, gazetteers=read_gazetteers(label_gazetteer_files([tmp_path / "towns.txt"]))
    )

    def features(word):
        return {vocabulary.features[number] for number in vocabulary.feature_numbers(word)}

    assert vocabulary.word_numbers(["winging", "OSLO"]).tolist() == [UNKNOWN, 1]
    assert UNKNOWN not in vocabulary.character_numbers("nosing")
    assert {"suffix:ing", "shape:xx"} <= features("winging")
    assert "gazetteer:towns.txt:whole" in features("lima")
    assert "gazetteer:towns.txt:first" in features("San")


@pytest.mark.parametrize(
    ("word", "expected"),
    [("McDonald's", "XxXxx'x"), ("12:30", "dd:dd"), ("Москва", "Xxx"), ("東京都", "oo")],
)
def test_word_shape_maps_characters_to_classes_and_shortens_runs(word, expected):
    assert shape(word) == expected
