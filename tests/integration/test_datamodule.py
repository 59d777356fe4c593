"""Tests of the loaders of `TaggingData` with a worker process or a Trainer."""

import pytest
from helpers import assert_identical, stock_trainer
from taggers import decode_batches, sample_data, tiny_module


@pytest.mark.slow
def test_the_training_loader_reshuffles_each_epoch_with_a_worker_process():
    loader = sample_data(num_workers=1, seed=3).train_dataloader()
    first, second = decode_batches(loader), decode_batches(loader)
    assert first != second and sorted(first) == sorted(second)
    again = sample_data(seed=3).train_dataloader()
    again.sampler.set_epoch(1)
    assert decode_batches(again) == second
    assert decode_batches(sample_data(seed=4).train_dataloader()) != first


def test_fitting_on_the_loaders_equals_fitting_on_the_datamodule(tmp_path):
    def weights(sources):
        data = sample_data(batching="random")
        module = tiny_module(data)
        trainer = stock_trainer(
            tmp_path, max_epochs=2, accumulate_grad_batches=3, enable_checkpointing=False
        )
        trainer.fit(module, *sources(data))
        return module.state_dict()

    plain = weights(lambda data: [data.train_dataloader(), data.val_dataloader()])
    assert_identical(plain, weights(lambda data: [data]))
