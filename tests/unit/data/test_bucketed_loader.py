"""`bucketed_loader` in a single process."""

import pickle

import numpy as np
import pytest
import torch
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from torch.nn.utils.rnn import PackedSequence, unpack_sequence
from torch.utils.data import DataLoader, IterableDataset
from toy_dataset import DATASET, LENGTHS, indices_per_batch

from padless import bucketed_loader, pack_collate


def test_loader_dataset_forwards_attributes_to_the_given_dataset():
    own = torch.utils.data.Subset(DATASET, range(50))
    loader = bucketed_loader(own, LENGTHS)
    loader.dataset.opened = True
    assert own.opened and pickle.loads(pickle.dumps(loader)).dataset.indices == range(50)


def test_a_label_vector_is_stacked_even_when_it_is_as_long_as_the_sentence():
    dataset = [{"label": torch.ones(3), "words": words} for words, _ in DATASET]
    for batch in bucketed_loader(dataset, LENGTHS, max_sentences=1):
        assert batch["label"].shape == (1, 3) and isinstance(batch["words"], PackedSequence)
    assert pack_collate(dataset[:2], per_sentence=["label"])["label"].shape == (2, 3)
    alike = bucketed_loader([dataset[2]] * 2, [3, 3], per_sentence=["label"])
    assert next(iter(alike))["label"].shape == (2, 3)


@pytest.mark.parametrize("lengths", [LENGTHS, np.uint8(LENGTHS), torch.tensor(LENGTHS)])
def test_each_epoch_has_every_sentence_once_and_is_reshuffled(lengths):
    loader = bucketed_loader(DATASET, lengths, max_tokens=20)
    assert isinstance(loader, DataLoader) and len(loader.dataset) == 50
    for words, labels in loader:
        assert [row[0] for row in unpack_sequence(words)] == labels.tolist()
        assert len(labels) * len(words.batch_sizes) <= 20
    second, third = indices_per_batch(loader), indices_per_batch(loader)
    assert second != third and len(second) == len(third) == len(loader)
    assert sorted(np.concatenate(second)) == sorted(np.concatenate(third)) == list(range(50))
    loader.sampler.set_epoch(1)
    assert indices_per_batch(loader) == second


def test_the_seed_sets_the_batches_and_shuffle_false_repeats_them(monkeypatch):
    def first_pass(**options):
        return indices_per_batch(bucketed_loader(DATASET, LENGTHS, max_tokens=20, **options))

    monkeypatch.setenv("PL_GLOBAL_SEED", "5")
    assert first_pass() == first_pass(seed=5) != first_pass(seed=0)
    fixed = bucketed_loader(DATASET, LENGTHS, max_tokens=20, shuffle=False)
    assert indices_per_batch(fixed) == indices_per_batch(fixed)


def test_a_custom_collate_fn_receives_the_items():
    loader = bucketed_loader(["a", "bb", "c"], [1, 2, 1], max_tokens=2, collate_fn=sorted)
    assert sorted(loader) == [["a", "c"], ["bb"]]


def test_every_rank_gets_a_batch_even_with_fewer_sentences_than_ranks():
    ranks = [bucketed_loader(DATASET[:2], LENGTHS[:2], rank=r, world_size=3) for r in range(3)]
    assert sorted(map(indices_per_batch, ranks)) == [[[0]], [[0]], [[1]]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lengths": LENGTHS[1:]}, "50 sentences, but lengths has 49 values"),
        ({"lengths": [0, *LENGTHS[1:]]}, "sentence 0 has no tokens"),
        ({"lengths": [n + 2 for n in LENGTHS]}, r"in field 0, but lengths\["),
        ({"dataset": [(w, torch.zeros(9)) for w, _ in DATASET]}, "field 1 has 9 rows even"),
        ({"dataset": [["word"] * n for n in LENGTHS]}, "no numeric field"),
        ({"lengths": [*LENGTHS[:-1], 3]}, r"dataset\[49\] has 1 row in"),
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
def test_bad_arguments_raise_an_error_that_names_the_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        list(bucketed_loader(**{"dataset": DATASET, "lengths": LENGTHS, **changes}))


class Stream(IterableDataset):
    def __iter__(self):
        return iter(DATASET)


class StreamWithColumns(Stream):
    def __getitem__(self, column):  # as in Hugging Face's IterableDataset
        raise KeyError(column)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (Stream(), r"a stream \(Stream\)"),
        (StreamWithColumns(), "a stream"),
        ("train.txt", "a string"),
        (iter(DATASET), "a stream"),
        (DATASET.__getitem__, "a function"),
        (torch.utils.data.TensorDataset, "a function or a class"),
        (torch.utils.data.Dataset(), "no __getitem__"),
    ],
)
def test_a_dataset_that_cannot_be_indexed_is_rejected_at_once(dataset, cause):
    with pytest.raises(TypeError, match=f"map-style.*{cause}"):
        bucketed_loader(dataset, LENGTHS)


@pytest.mark.parametrize(("rank", "world_size"), [(0, 1), (0, 3), (2, 3)])
@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"collate_fn": pack_collate}])
def test_accelerate_gives_each_rank_the_batches_that_it_would_have_had(rank, world_size, options):
    plain, loader = (
        bucketed_loader(
            DATASET, LENGTHS, max_tokens=20, rank=rank, world_size=world_size, **options
        )
        for _ in range(2)
    )
    prepared = prepare_data_loader(loader, num_processes=world_size, process_index=rank)
    assert len(prepared) == len(plain)
    passes = [indices_per_batch(plain) for _ in range(2)]
    assert [indices_per_batch(prepared) for _ in range(2)] == passes
    prepared.set_epoch(1)  # This is how accelerate resumes in mid-epoch.
    assert indices_per_batch(skip_first_batches(prepared, 2)) == passes[1][2:]
