"""`bucketed_loader` with worker processes, and on several ranks."""

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_identical, finish, start
from torch.utils.data import DataLoader
from toy_dataset import DATASET, LENGTHS, indices_per_batch

import padless
from padless import bucketed_loader, pack_collate


@pytest.mark.slow
def test_set_epoch_after_iter_takes_effect_with_and_without_workers():
    """Lightning calls `iter` before `set_epoch` when it resumes a run."""
    passes = []
    for workers in (0, 1):
        loader = bucketed_loader(DATASET, LENGTHS, max_tokens=20, num_workers=workers)
        batches = iter(loader)
        loader.sampler.set_epoch(3)
        passes.append(indices_per_batch(batches))
    assert (
        passes[0]
        == passes[1]
        != indices_per_batch(bucketed_loader(DATASET, LENGTHS, max_tokens=20))
    )


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_and_a_plain_dataloader_with_bucket_sampler_give_the_same_batches(persistent):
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


@pytest.mark.slow
def test_the_loader_shards_itself_under_lightning_plain_ddp_and_accelerate(tmp_path):
    result = finish(start(cwd=tmp_path, program=[ROOT / "tests/support/toolkit_ddp.py"]))
    assert result.code == 0, result.err
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert len(first["passes"]) == 8
    for name, batches in first["passes"].items():
        others = second["passes"][name]
        assert len(batches) == len(others)
        assert sorted(np.concatenate(batches + others)) == list(range(50))
    for loop in ("fit", "plain", "accelerate"):
        assert first["passes"][loop, 0] != first["passes"][loop, 1]
    assert_identical(first["weights"], second["weights"])
