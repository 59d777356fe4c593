"""`pack_collate`, on the kinds of items that datasets return."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from padless import pack_collate

Item = namedtuple("Item", "words characters label text")
ITEM_TYPES = {"tuple": tuple, "list": list, "dict": Item._asdict, "named": lambda item: item}


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4)), min_size=1, max_size=6),
    st.sampled_from(list(ITEM_TYPES)),
    st.sampled_from([torch.clone, torch.Tensor.numpy, torch.Tensor.tolist]),
)
def test_pack_collate_matches_pack_sequence_on_each_field(shapes, item_type, convert):
    torch.manual_seed(0)
    items = [
        Item(torch.randint(9, [length]), torch.randn(length, width), torch.tensor(length), ["a"])
        for length, width in shapes
    ]
    batch = pack_collate(
        [ITEM_TYPES[item_type](Item(*map(convert, item[:3]), item.text)) for item in items]
    )
    assert type(batch) is {"dict": dict, "named": Item}.get(item_type, tuple)
    batch = Item(**batch) if item_type == "dict" else Item(*batch)
    widest = max(width for _, width in shapes)
    padded = [F.pad(item.characters, (0, widest - item.characters.shape[1])) for item in items]
    for ours, rows in [(batch.words, [item.words for item in items]), (batch.characters, padded)]:
        assert_identical(ours, pack_sequence(rows, enforce_sorted=False))
    assert batch.label.tolist() == [length for length, _ in shapes]
    assert batch.text == [["a"]] * len(items)


def test_items_may_be_plain_lists_or_read_only_or_reversed_arrays():
    frozen = np.arange(3)
    frozen.flags.writeable = False
    batch = pack_collate([frozen, np.arange(2)[::-1], [5]])
    assert [row.tolist() for row in unpack_sequence(batch)] == [[0, 1, 2], [1, 0], [5]]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([([1, 2], [1])], "2 rows in field 0, but 1 in field 1"),
        ([{"words": [1], "tags": [1]}, {"words": [1]}], "same fields"),
        ([(torch.zeros(0),)], "no tokens"),
        ([([1], [1]), ([], [])], "no tokens"),
        ([([1], [1]), ([1], None)], "field 1 must be a numeric"),
        ([({"ids": torch.zeros(2)}, 1)], "field 0 has tensors inside"),
        ([((torch.zeros(2), torch.zeros(2)), 1)], "field 0 has tensors inside"),
        ([], "at least one"),
        ([np.uint64([2**63])], "too large for int64"),
    ],
)
def test_items_that_cannot_be_packed_are_rejected(items, cause):
    with pytest.raises(ValueError, match=cause):
        pack_collate(items)


def test_dataclass_items_may_hold_uneven_character_lists_and_per_sentence_spans():
    @dataclass(frozen=True)
    class Example:
        characters: list
        spans: list
        weight: float | None

    items = [Example([[1], [2, 3]], [[0, 1]], 0.5), Example([torch.tensor([4, 5, 6])], [], None)]
    batch = pack_collate(items, per_sentence="spans")
    assert batch.characters.data.tolist() == [[1, 0, 0], [4, 5, 6], [2, 3, 0]]
    assert (batch.spans, batch.weight, items[0].weight) == ([[[0, 1]], []], [0.5, None], 0.5)


@pytest.mark.parametrize(
    ("sentences", "expected", "dtype"),
    [
        ([[[1, 0], [0.5, 0.5]]], [[1, 0], [0.5, 0.5]], torch.float32),
        ([[[1, 2], [0.5]]], [[1, 2], [0.5, 0]], torch.float32),
        ([[[True, False], [7]]], [[1, 0], [7, 0]], torch.long),
        ([[np.int8([1, 2]), np.int32([300])]], [[1, 2], [300, 0]], torch.int32),
        ([[[1, 0]], [[0.5, 0.5]]], [[1, 0], [0.5, 0.5]], torch.float32),
        ([[[], [3]], [[]]], [[0], [0], [3]], torch.long),  # words with no characters
        ([np.uint16([65535, 1]), [2]], [65535, 2, 1], torch.long),
        ([np.uint32([[2**32 - 1]]), np.uint32([[1, 2]])], [[2**32 - 1, 0], [1, 2]], torch.long),
        ([[1, *np.uint16([7]), 2]], [1, 7, 2], torch.long),
        ([list(np.uint64([2**40, 1]))], [2**40, 1], torch.long),
        ([[np.uint16([1, 2]), np.uint16([3])]], [[1, 2], [3, 0]], torch.long),
        ([np.array([1, 2], ">i4")], [1, 2], torch.int32),
        ([np.uint8([255])], [255], torch.uint8),
    ],
)
def test_a_field_gets_a_dtype_that_holds_all_its_values(sentences, expected, dtype):
    packed = pack_collate([{"field": sentence} for sentence in sentences])["field"]
    assert packed.data.tolist() == expected and packed.data.dtype == dtype
