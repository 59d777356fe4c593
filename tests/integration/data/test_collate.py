"""The tagger's `Collate` in a DataLoader's worker processes."""

import pytest
from taggers import collate_for, sample
from torch.utils.data import DataLoader

from padless.strategies import Pack


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.slow
def test_a_worker_process_collates_the_same_batches_without_sparse_warnings(start_method, capfd):
    collate, batches = collate_for(sample(), Pack())[0], [[0, 5], [], [9]]
    collate([0])  # builds the sparse feature matrix before the worker starts
    options = {"num_workers": 1, "multiprocessing_context": start_method}
    loader = DataLoader(range(10), batch_sampler=batches, collate_fn=collate, **options)
    for batch, indices in zip(loader, batches, strict=True):
        assert batch.words.features.values.equal(collate(indices).words.features.values)
        assert batch.plan.packing.order.equal(collate(indices).plan.packing.order)
    assert "parse" not in capfd.readouterr().err
