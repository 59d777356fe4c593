"""Tests of an untrained model with a transformer, two tag columns and a feature column."""

import pytest
import torch
from taggers import tiny_module
from three_columns import read_val, three_column_data

from padless.tagging.saved.folder import FINE_TUNED_PREFIX

FROZEN_AND_FINE_TUNED = pytest.mark.parametrize("lr", [None, 0.001], ids=["frozen", "fine-tuned"])


@FROZEN_AND_FINE_TUNED
@pytest.mark.parametrize(
    ("strategy", "head"), [("pad", "softmax"), ("mask", "crf"), ("pack", "crf")]
)
def test_every_weight_gets_a_gradient_and_only_pad_depends_on_the_batch(
    strategy, head, lr, tiny_bert, tmp_path
):
    data = three_column_data(
        tmp_path, strategy=strategy, transformer={"model": tiny_bert, "lr": lr}
    )
    module = tiny_module(data, head=head).eval()
    data.setup()
    collate = data.splits["val"].collate(data.strategy)
    together = module(collate(range(8)))
    alone = torch.cat([module(collate([n])) for n in range(8)])
    assert torch.allclose(together, alone, atol=1e-5) == (strategy != "pad")
    # `module.collate` bypasses the cache, which rounds a frozen transformer's vectors to fp16.
    uncached = module(module.collate(read_val(tmp_path)[:8]))
    torch.testing.assert_close(uncached, together, atol=1e-3, rtol=0)
    module.network.loss(collate(range(8))).backward()
    assert all(
        weight.grad.any() for name, weight in module.named_parameters() if "key.bias" not in name
    )
    assert any(FINE_TUNED_PREFIX in name for name in module.state_dict()) == bool(lr)


def test_all_of_a_batch_moves_to_a_device_and_a_batch_may_be_empty(tiny_bert, tmp_path):
    data = three_column_data(tmp_path, transformer={"model": tiny_bert, "lr": 0.1})
    batch = next(iter(data.train_dataloader())).to("meta")
    assert all(
        t.is_meta for t in (batch.further[0].tags, batch.features, batch.windows[0].positions)
    )
    for each in (data, three_column_data(tmp_path, transformer=tiny_bert)):
        each.setup()
        assert each.splits["val"].collate(each.strategy)([]).all_tags.shape == (0, 2)
