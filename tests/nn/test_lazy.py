"""Lazy Adam against PyTorch's own, with the idle rows put back after each step."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.optim import Adam, AdamW

from padless.nn.lazy import LazyRows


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
def test_it_is_adam_on_the_rows_of_the_batch(batches, kind, options, sparse, in_closure):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Embedding(6, 3), nn.Linear(3, 2))
    lazy = copy.deepcopy(plain)
    lazy[0].sparse, table = sparse, plain[0].weight
    ours, stock = (kind(model.parameters(), lr=0.1, **options) for model in (lazy, plain))
    LazyRows(ours, [lazy[0].weight])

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
        idle = [row for row in range(6) if row not in batch]
        before = copy.deepcopy({"weight": table.data, **stock.state[table]})
        backward(plain)
        stock.step()
        for name, whole in {"weight": table.data, **stock.state[table]}.items():
            if name != "step":
                whole[idle] = before[name][idle] if name in before else 0
        torch.testing.assert_close(lazy.state_dict(), plain.state_dict())
        torch.testing.assert_close(lazy[0].weight.grad.to_dense(), table.grad)
        torch.testing.assert_close(ours.state_dict()["state"], stock.state_dict()["state"])


@pytest.mark.parametrize("sparse", [False, True])
def test_a_frozen_table_stays(sparse):
    model = nn.Sequential(nn.Embedding(6, 3, sparse=sparse).requires_grad_(False), nn.Linear(3, 2))
    optimizer, before = AdamW(model.parameters()), model[0].weight.clone()
    LazyRows(optimizer, [model[0].weight])
    model(torch.tensor([1])).sum().backward()
    optimizer.step()
    assert model[0].weight.equal(before) and len(optimizer.state) == 2
