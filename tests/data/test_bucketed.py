"""`bucketed_loader` and `pack_collate`, on datasets as people write them."""

import pickle
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, assert_identical, finish, start
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import PackedSequence, pack_sequence, unpack_sequence
from torch.utils.data import DataLoader

import padless
from padless import bucketed_loader, pack_collate

LENGTHS = [1 + number % 7 for number in range(50)]
DATASET = [(torch.full([length], number), number) for number, length in enumerate(LENGTHS)]
Item = namedtuple("Item", "words characters label text")
FORMS = {"tuple": tuple, "list": list, "dict": Item._asdict, "named": lambda item: item}


def numbers(loader):
    return [batch[1].tolist() for batch in loader]


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4)), min_size=1, max_size=6),
    st.sampled_from(list(FORMS)),
    st.sampled_from([torch.clone, torch.Tensor.numpy, torch.Tensor.tolist]),
)
def test_the_collate_is_pack_sequence_on_each_field(shapes, form, convert):
    torch.manual_seed(0)
    items = [
        Item(torch.randint(9, [length]), torch.randn(length, width), torch.tensor(length), ["a"])
        for length, width in shapes
    ]
    batch = pack_collate([FORMS[form](Item(*map(convert, item[:3]), item.text)) for item in items])
    assert type(batch) is {"dict": dict, "named": Item}.get(form, tuple)
    batch = Item(**batch) if form == "dict" else Item(*batch)
    widest = max(width for _, width in shapes)
    padded = [F.pad(item.characters, (0, widest - item.characters.shape[1])) for item in items]
    for ours, rows in [(batch.words, [item.words for item in items]), (batch.characters, padded)]:
        assert_identical(ours, pack_sequence(rows, enforce_sorted=False))
    assert batch.label.tolist() == [length for length, _ in shapes]
    assert batch.text == [["a"]] * len(items)


def test_bare_items_and_arrays_that_a_tensor_cannot_share():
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
        ([([1], [1]), ([1], None)], "field 1 must have"),
        ([({"ids": torch.zeros(2)}, 1)], "field 0 has tensors inside"),
        ([((torch.zeros(2), torch.zeros(2)), 1)], "field 0 has tensors inside"),
        ([], "at least one"),
    ],
)
def test_items_that_cannot_be_packed_are_refused(items, cause):
    with pytest.raises(ValueError, match=cause):
        pack_collate(items)


def test_dataclasses_lists_of_characters_and_spans():
    @dataclass(frozen=True)
    class Example:
        characters: list
        spans: list
        weight: float | None

    items = [Example([[1], [2, 3]], [[0, 1]], 0.5), Example([torch.tensor([4, 5, 6])], [], None)]
    batch = pack_collate(items, per_sentence="spans")
    assert batch.characters.data.tolist() == [[1, 0, 0], [4, 5, 6], [2, 3, 0]]
    assert (batch.spans, batch.weight, items[0].weight) == ([[[0, 1]], []], [0.5, None], 0.5)


def test_the_loaders_dataset_has_the_attributes_of_yours():
    own = torch.utils.data.Subset(DATASET, range(50))
    loader = bucketed_loader(own, LENGTHS)
    loader.dataset.opened = True
    assert own.opened and pickle.loads(pickle.dumps(loader)).dataset.indices == range(50)


@pytest.mark.slow
def test_an_epoch_that_is_set_after_iter_counts_with_workers_too():
    """That is the order in which Lightning resumes."""
    passes = []
    for workers in (0, 1):
        loader = bucketed_loader(DATASET, LENGTHS, max_tokens=20, num_workers=workers)
        batches = iter(loader)
        loader.sampler.set_epoch(3)
        passes.append(numbers(batches))
    assert passes[0] == passes[1] != numbers(bucketed_loader(DATASET, LENGTHS, max_tokens=20))


def test_a_vector_of_labels_is_stacked_even_when_as_long_as_the_sentences():
    dataset = [{"label": torch.ones(3), "words": words} for words, _ in DATASET]
    for batch in bucketed_loader(dataset, LENGTHS, max_sentences=1):
        assert batch["label"].shape == (1, 3) and isinstance(batch["words"], PackedSequence)
    assert pack_collate(dataset[:2], per_sentence=["label"])["label"].shape == (2, 3)
    alike = bucketed_loader([dataset[2]] * 2, [3, 3], per_sentence=["label"])
    assert next(iter(alike))["label"].shape == (2, 3)


@pytest.mark.parametrize("lengths", [LENGTHS, np.uint8(LENGTHS), torch.tensor(LENGTHS)])
def test_each_pass_has_every_sentence_once_and_is_mixed_anew(lengths):
    loader = bucketed_loader(DATASET, lengths, max_tokens=20)
    assert isinstance(loader, DataLoader) and len(loader.dataset) == 50
    for words, labels in loader:
        assert [row[0] for row in unpack_sequence(words)] == labels.tolist()
        assert len(labels) * len(words.batch_sizes) <= 20
    second, third = numbers(loader), numbers(loader)
    assert second != third and len(second) == len(third) == len(loader)
    assert sorted(np.concatenate(second)) == sorted(np.concatenate(third)) == list(range(50))
    loader.sampler.set_epoch(1)
    assert numbers(loader) == second


def test_the_seed_decides_and_without_shuffle_nothing_changes(monkeypatch):
    def first_pass(**options):
        return numbers(bucketed_loader(DATASET, LENGTHS, max_tokens=20, **options))

    monkeypatch.setenv("PL_GLOBAL_SEED", "5")
    assert first_pass() == first_pass(seed=5) != first_pass(seed=0)
    fixed = bucketed_loader(DATASET, LENGTHS, max_tokens=20, shuffle=False)
    assert numbers(fixed) == numbers(fixed)


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_give_the_same_batches_and_so_do_the_parts(persistent):
    options = {"num_workers": 2, "persistent_workers": persistent}
    sampler = padless.BucketSampler(LENGTHS, 20)
    loaders = [
        bucketed_loader(DATASET, LENGTHS, max_tokens=20, seed=0),
        bucketed_loader(DATASET, LENGTHS, max_tokens=20, seed=0, **options),
        DataLoader(DATASET, batch_sampler=sampler, collate_fn=pack_collate, **options),
    ]
    for _ in range(2):
        alone, *others = map(list, loaders)
        assert_identical(others, [alone, alone])


def test_a_collate_of_your_own_gets_the_items():
    loader = bucketed_loader(["a", "bb", "c"], [1, 2, 1], max_tokens=2, collate_fn=sorted)
    assert sorted(loader) == [["a", "c"], ["bb"]]


def test_no_rank_goes_without_a_batch():
    ranks = [bucketed_loader(DATASET[:2], LENGTHS[:2], rank=r, world_size=3) for r in range(3)]
    assert sorted(map(numbers, ranks)) == [[[0]], [[0]], [[1]]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lengths": LENGTHS[1:]}, "50 sentences, but 49 lengths"),
        ({"lengths": [0, *LENGTHS[1:]]}, "sentence 0 has no tokens"),
        ({"lengths": [n + 2 for n in LENGTHS]}, r"in field 0, but lengths\["),
        ({"dataset": [(w, torch.zeros(9)) for w, _ in DATASET]}, "field 1 has 9 rows even"),
        ({"dataset": [["word"] * n for n in LENGTHS]}, "no numbers for each token"),
        ({"lengths": [*LENGTHS[:-1], 3]}, r"dataset\[49\] has 1 rows"),
        ({"dataset": [(torch.zeros(7), 0)] * 50}, "has 7 rows"),
        ({"lengths": np.float32(LENGTHS)}, "lengths must be"),
        ({"dataset": [], "lengths": []}, "empty"),
        ({"max_tokens": 0}, "max_tokens must be"),
        ({"batch_size": 4}, "batch_size= doesn't apply"),
        ({"rank": 1}, "together"),
        ({"rank": 2, "world_size": 2}, "rank must be"),
        ({"per_sentence": ["label"]}, "per_sentence names 'label'"),
        ({"per_sentence": [1], "collate_fn": list}, "per_sentence= is for"),
    ],
)
def test_mistakes_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        list(bucketed_loader(**{"dataset": DATASET, "lengths": LENGTHS, **changes}))


@pytest.mark.slow
def test_it_shards_itself_under_a_stock_trainer_and_under_plain_ddp(tmp_path):
    result = finish(start(cwd=tmp_path, program=[ROOT / "tests/toolkit_ddp.py"]))
    assert result.code == 0, result.err
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert len(first["passes"]) == 6
    for name, batches in first["passes"].items():
        others = second["passes"][name]
        assert len(batches) == len(others)
        assert sorted(np.concatenate(batches + others)) == list(range(50))
    for way in ("fit", "plain"):
        assert first["passes"][way, 0] != first["passes"][way, 1]
    assert_identical(first["weights"], second["weights"])
