"""Fields with lengths of their own, in `pack_collate` and in `bucketed_loader`."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import unpack_sequence

from padless import bucketed_loader, pack_collate

ids = st.lists(st.integers(0, 9), min_size=1, max_size=4)


def unpacked(packed):
    return [sequence.tolist() for sequence in unpack_sequence(packed)]


@given(st.lists(st.tuples(ids, ids), min_size=1, max_size=9), st.integers(1, 3), st.booleans())
def test_a_target_is_packed_in_every_batch_and_stays_with_its_source(pairs, size, both_are_own):
    dataset = [{"source": a, "target": b, "number": n} for n, (a, b) in enumerate(pairs)]
    lengths = [len(a) + both_are_own * len(b) for a, b in pairs]
    own_length = ["source", "target"] if both_are_own else "target"
    found = {}
    for batch in bucketed_loader(dataset, lengths, max_sentences=size, own_length=own_length):
        sequences = zip(unpacked(batch["source"]), unpacked(batch["target"]), strict=True)
        found |= zip(batch["number"].tolist(), sequences, strict=True)
    assert found == dict(enumerate(pairs))


def test_own_fields_of_equal_lengths_have_their_rows_in_one_order():
    items = [([1], [10, 11], [20, 21]), ([1, 2], [12], [22]), ([3], [13, 14], [23, 24])]
    _, first, second = pack_collate(items, own_length=[1, 2])
    assert (first.data + 10).equal(second.data)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ([1, 2, 3], {}, "3 in field 'target'.*name it in own_length="),
        ([], {"own_length": "target"}, "no tokens in field 'target'"),
        (7, {"own_length": "target"}, "'target' must be a numeric sequence"),
        (["a"], {"own_length": "target"}, "'target' must be a numeric sequence"),
        ([1], {"own_length": "label"}, "own_length names 'label'"),
        ([1], {"own_length": "target", "per_sentence": "target"}, "in both"),
    ],
)
def test_a_field_that_cannot_be_packed_is_refused_by_name(target, options, cause):
    with pytest.raises(ValueError, match=cause):
        pack_collate([{"source": [1, 2], "target": target}], **options)


def test_own_length_is_refused_beside_a_collate_fn():
    with pytest.raises(ValueError, match="own_length= is for pack_collate"):
        bucketed_loader([([1], [2])], [1], own_length=[1], collate_fn=list)


def test_lengths_are_checked_against_a_field_without_its_own_length():
    loader = bucketed_loader([([7], torch.ones(2)), ([7], torch.ones(3))], [2, 4], own_length=[0])
    with pytest.raises(ValueError, match=r"3 rows in field 1, but lengths\[1\] is 4"):
        list(loader)


def test_a_per_sentence_field_of_varying_size_gets_a_warning_that_points_to_own_length():
    with pytest.warns(UserWarning, match="field 1 .* own_length="):
        _, targets = pack_collate([([1], [5, 6]), ([2], [7])], per_sentence=[1])
    assert targets == [[5, 6], [7]]


@pytest.mark.parametrize("per_sentence", [(), "target"])
def test_the_loader_keeps_a_per_sentence_field_of_varying_size_a_list_in_every_batch(per_sentence):
    # The shortest and the longest source have targets of one size, so it looks like a fixed size.
    sizes = zip(range(4, 10), [2, 2, 3, 1, 2, 2], strict=True)
    dataset = [{"source": [1] * a, "target": [1] * b} for a, b in sizes]
    loader = bucketed_loader(dataset, range(4, 10), max_sentences=2, per_sentence=per_sentence)
    assert [type(batch["target"]) for batch in loader] == [list] * 3
