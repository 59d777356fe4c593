"""Clipping of dense and sparse gradients, against PyTorch's clipping of dense gradients."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.nn.grad_clip import clip_norm, clip_value

PAIRS = [(clip_norm, torch.nn.utils.clip_grad_norm_), (clip_value, torch.nn.utils.clip_grad_value_)]


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4),
    st.floats(0.1, 10),
    st.sampled_from(PAIRS),
    st.booleans(),
)
def test_clipping_by_norm_and_by_value_matches_pytorch(sizes, limit, pair, sparse):
    results = []
    for clip, is_sparse in zip(pair, (sparse, False), strict=True):
        torch.manual_seed(0)
        weights = [torch.nn.Parameter(torch.zeros(size, 3)) for size in sizes]
        for weight in weights:
            rows = torch.randint(len(weight), [7])  # a sparse gradient may list a row twice
            torch.nn.functional.embedding(rows, weight, sparse=is_sparse).backward(
                torch.randn(7, 3)
            )
        clip([*weights, torch.nn.Parameter(torch.zeros(1))], limit)  # the last has no gradient
        results.append([weight.grad.to_dense() for weight in weights])
    torch.testing.assert_close(*results)


def test_clipping_does_nothing_if_no_weight_has_a_gradient():
    weight = torch.nn.Parameter(torch.ones(2))
    clip_norm([weight], 1.0)
    assert weight.grad is None
