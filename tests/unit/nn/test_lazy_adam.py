"""Lazy Adam against PyTorch's Adam.

In the reference, the embedding table has no momentum, and each step is undone for the rows that the
batch didn't use.
"""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.optim import Adam, AdamW

from padless.nn.lazy_adam import LazyAdamHooks


@given(
    st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=1, max_size=5),
    st.sampled_from([Adam, AdamW]),
    st.fixed_dictionaries(
        {"weight_decay": st.sampled_from([0, 0.1])}
        | dict.fromkeys(["amsgrad", "maximize", "fused"], st.booleans())
    ),
    st.booleans(),
    st.booleans(),
)
def test_lazy_adam_matches_adam_on_the_rows_in_the_batch(
    batches, kind, options, sparse, in_closure
):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Embedding(6, 3), nn.Linear(3, 2))
    lazy = copy.deepcopy(plain)
    lazy[0].sparse, table = sparse, plain[0].weight
    groups = [{"params": [table], "betas": (0.0, 0.999)}, {"params": plain[1].parameters()}]
    ours, reference = (kind(weights, lr=0.1, **options) for weights in (lazy.parameters(), groups))
    LazyAdamHooks(ours, [lazy[0].weight])

    for batch in batches:

        def backward(model=lazy, rows=batch):
            model.zero_grad()
            model(torch.tensor(rows, dtype=torch.long)).square().sum().backward()
            return 7

        if in_closure:
            assert ours.step(backward) == 7
        else:
            backward()
            ours.step()
        unused = [row for row in range(6) if row not in batch]
        before = copy.deepcopy({"weight": table.data, **reference.state[table]})
        backward(plain)
        reference.step()
        for name, whole in {"weight": table.data, **reference.state[table]}.items():
            if name != "step":
                whole[unused] = before[name][unused] if name in before else 0
        reference.state[table]["exp_avg"].zero_()  # lazy Adam leaves this buffer at zero
        torch.testing.assert_close(lazy.state_dict(), plain.state_dict())
        torch.testing.assert_close(lazy[0].weight.grad.to_dense(), table.grad)
        torch.testing.assert_close(ours.state_dict()["state"], reference.state_dict()["state"])


@pytest.mark.parametrize("sparse", [False, True])
def test_a_frozen_embedding_table_is_not_updated(sparse):
    model = nn.Sequential(nn.Embedding(6, 3, sparse=sparse).requires_grad_(False), nn.Linear(3, 2))
    optimizer, before = AdamW(model.parameters()), model[0].weight.clone()
    LazyAdamHooks(optimizer, [model[0].weight])
    model(torch.tensor([1])).sum().backward()
    optimizer.step()
    assert model[0].weight.equal(before) and len(optimizer.state) == 2


def test_a_rare_row_moves_about_as_far_as_under_adam():
    distances = []
    for is_lazy in (True, False):
        table = nn.Embedding.from_pretrained(torch.zeros(2, 1), freeze=False)
        optimizer = Adam(table.parameters())
        LazyAdamHooks(optimizer, [table.weight] * is_lazy)
        for step in range(150):
            optimizer.zero_grad()
            table(torch.tensor(int(step == 100))).backward()
            optimizer.step()
        distances.append(table.weight[1].item())
    assert distances[0] == pytest.approx(distances[1], rel=0.1)
