"""`entity_swaps`: copies of the training sentences, with other entities in them."""

import pytest
import torch
from scheme_examples import TAGS_IN_SCHEME
from taggers import sample, sample_data, sentences_of
from transformer_vectors import word_vectors

from padless import ConfigError, Pack, Pad, Sentence, TaggingData

SENTENCES = sentences_of(
    "Ada/B-PER sings/O",
    "it/O rains/O",
    "Grace/B-PER Hopper/I-PER saw/O Lima/B-LOC",
    "in/O New/B-LOC York/I-LOC now/O",
)


def whole_batch(data, split="train"):
    data.setup()
    collate = data.splits[split].collate(Pack())
    return collate(range(len(collate)))


def lines_of(batch):
    """Write each sentence of a batch as `Oslo/B-LOC wins/O`, with ? for an unlabelled token."""
    tags = iter(batch.tag_names[tag] if tag >= 0 else "?" for tag in batch.tags.tolist())
    return [" ".join(f"{word}/{next(tags)}" for word in words) for words in batch.sentences()]


def test_a_copy_keeps_its_context_and_gets_any_entity_of_the_same_type(caplog):
    data = TaggingData(SENTENCES, val=False, entity_swaps=30)
    batch = whole_batch(data)
    lines = lines_of(batch)
    assert lines[:4] == lines_of(whole_batch(TaggingData(SENTENCES, val=False)))
    people = ["Ada/B-PER", "Grace/B-PER Hopper/I-PER"]
    places = ["Lima/B-LOC", "New/B-LOC York/I-LOC"]
    assert set(lines[4:34]) == {f"{person} sings/O" for person in people}
    assert set(lines[34:64]) == {f"{person} saw/O {place}" for person in people for place in places}
    assert set(lines[64:]) == {f"in/O {place} now/O" for place in places}
    assert batch.sentence_ids.tolist() == [0, 1, 2, 3] + [0] * 30 + [2] * 30 + [3] * 30
    assert data.describe()["train"].endswith("(entity_swaps=30)")
    assert "data.entity_swaps adds 90 sentences to train" in caplog.text


@pytest.mark.parametrize("scheme", TAGS_IN_SCHEME)
def test_copies_have_legal_tags_and_the_same_entity_types_in_every_scheme(scheme):
    tags = TAGS_IN_SCHEME[scheme].split()
    rows = [tags, [*tags[2:5], "O", *tags[6:]], [tags[0], "O", tags[0]]]
    sentences = [Sentence([f"w{i}" for i in range(len(row))], row) for row in rows]
    data = TaggingData(sentences, val=False, scheme=scheme, entity_swaps=10)
    batch = whole_batch(data)
    tagset, offsets = data.vocabulary.tags, data.splits["train"].corpus.offsets
    assert tagset.adopt(tagset.names, batch.tags.numpy(), offsets).repairs == 0
    starts, _, types = tagset.spans(batch.tags.numpy(), offsets)
    sentence_of_entity = offsets.searchsorted(starts, "right") - 1
    for sentence, original in enumerate(batch.sentence_ids.tolist()):
        expected = types[sentence_of_entity == original].tolist()
        assert types[sentence_of_entity == sentence].tolist() == expected
    assert len(set(lines_of(batch))) > len(rows)


def test_an_entity_beside_an_unlabelled_token_stays_where_it_is():
    lines = ["New/B-LOC York/? and/O {}", "{} wins/?", "to/? Rome/B-LOC {} now/O", "{}"]
    sentences = sentences_of(*map(str.format, lines, [f"{c}/B-LOC" for c in "ABCD"]))
    batch = whole_batch(TaggingData(sentences, val=False, ignore_tag="?", entity_swaps=20))
    swapped = {lines[i].format(f"{c}/B-LOC") for i in (0, 2, 3) for c in "ACD"}
    assert set(lines_of(batch)) == {*swapped, "B/B-LOC wins/?"}


def test_a_copy_that_is_longer_than_the_padded_length_is_refused_before_training():
    data = TaggingData(SENTENCES, val=False, strategy=Pad(length=4), entity_swaps=30)
    with pytest.raises(ConfigError, match="a sentence has 5 tokens"):
        data.setup()


def test_held_out_sentences_are_neither_copied_nor_a_source_of_entities():
    sentences = sentences_of(*(f"name{i}/B-PER verb{i}/O" for i in range(30)))
    plain, swapped = (TaggingData(sentences, folds=3, fold=1, entity_swaps=n) for n in (0, 5))
    for split in ("val", "test"):
        assert lines_of(whole_batch(swapped, split)) == lines_of(whole_batch(plain, split))
    batch = whole_batch(swapped)
    assert set(batch.spellings) == set(whole_batch(plain).spellings)
    assert [verb for _, verb in batch.sentences()] == [f"verb{i}" for i in batch.sentence_ids]
    assert swapped.vocabulary.fingerprint == plain.vocabulary.fingerprint


def test_the_split_seed_chooses_the_entities_and_the_seed_does_not():
    first, other_seed, other_split_seed = (
        lines_of(whole_batch(TaggingData(SENTENCES, val=False, entity_swaps=5, **seeds)))
        for seeds in ({"seed": 0}, {"seed": 1}, {"seed": 0, "split_seed": 1})
    )
    assert first == other_seed != other_split_seed


def test_a_token_takes_its_feature_columns_with_it():
    sentences = [Sentence(s.tokens, s.tags, columns={"same": s.tokens}) for s in SENTENCES * 2]
    data = TaggingData(sentences, val=False, feature_columns=["same"], entity_swaps=3)
    batch = whole_batch(data)
    id_of = data.vocabulary.number_of_value["same"]
    assert batch.features[:, 0].tolist() == [id_of[w] for s in batch.sentences() for w in s]


def test_a_frozen_transformer_reads_each_copy_as_a_sentence_of_its_own(tiny_bert):
    data = TaggingData(sample("val", "ner"), transformer=tiny_bert, entity_swaps=2)
    batch = whole_batch(data)
    assert len(batch.sentences()) > 50
    expected = word_vectors(data.vocabulary.transformer, batch.sentences())
    torch.testing.assert_close(batch.context.float(), expected, atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize(
    ("make_data", "cause"),
    [
        (lambda: sample_data("upos", entity_swaps=1), "these tags are plain ones"),
        (lambda: sample_data(["ner", "upos"], entity_swaps=1), "there are several"),
        (lambda: sample_data("ner", entity_swaps=-1), "data.entity_swaps"),
        (lambda: TaggingData(test=SENTENCES, entity_swaps=1), "there is none"),
        (
            lambda: TaggingData(sentences_of("a/O b/O"), val=False, entity_swaps=1),
            "the train split has none",
        ),
    ],
)
def test_swaps_that_can_have_no_effect_are_refused(make_data, cause):
    with pytest.raises(ConfigError, match=cause):
        make_data().setup()
