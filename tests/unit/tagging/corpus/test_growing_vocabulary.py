"""`TaggingData(vocabulary=..., grow=True)`, which is how `init_from` extends a vocabulary."""

import pytest
from taggers import sentences_of, write_records

from padless import ConfigError, Sentence, TaggingData

ENTITIES = "Ada/B-PER King/I-PER left/O Oslo/B-LOC"


def grown(old, new, **options):
    vocabulary = TaggingData(old, val=False, **options).vocabulary
    return TaggingData(new, val=False, vocabulary=vocabulary, grow=True, **options).vocabulary


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (ENTITIES, "Acme/B-ORG won/O", "2 entity types that the model knows: LOC, PER."),
        (ENTITIES, "Bo/B-PER left/O Acme/B-ORG", "1 entity type that the model knows: LOC."),
        (ENTITIES, "Bo/B-PER left/O Ulm/B-LOC", None),
        (ENTITIES, "Bo/NOUN left/VERB", None),  # another task, with a new head
        ("Bo/NOUN left/VERB", "Bo/NOUN !/PUNCT", "1 tag that the model knows: VERB."),
    ],
)
def test_the_types_without_examples_get_a_warning(old, new, warning, caplog):
    grown(sentences_of(old), sentences_of(new))
    assert warning in caplog.text if warning else "no examples" not in caplog.text


def test_spans_count_as_examples_in_any_scheme(tmp_path, caplog):
    path = write_records(tmp_path / "new", [{"text": "Bo won", "label": [[0, 2, "PER"]]}])
    grown(sentences_of("Ada/PER left/O Oslo/LOC"), path)
    assert "1 entity type that the model knows: LOC." in caplog.text


def test_each_tag_column_is_checked_for_types_without_examples(caplog):
    def sentences(entity):
        columns = {"pos": ["NOUN", "VERB"], "ner": [entity, "O"]}
        return [Sentence(["Bo", "won"], columns["pos"], columns=columns)]

    grown(sentences("B-PER"), sentences("B-ORG"), tag_column=["pos", "ner"])
    assert caplog.text.count("train has no examples") == 1 and "knows: PER." in caplog.text


def test_growing_without_a_train_split_is_refused():
    vocabulary = TaggingData(sentences_of(ENTITIES), val=False).vocabulary
    data = TaggingData(test=sentences_of(ENTITIES), vocabulary=vocabulary, grow=True)
    with pytest.raises(ConfigError, match=r"no train split. Give train=, or leave out grow=True"):
        data.test_dataloader()
