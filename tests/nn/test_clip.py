import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.nn.clip import clip_norm


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.floats(0.1, 10))
def test_clipping_matches_pytorchs(sizes, limit):
    results = []
    for clip in (clip_norm, torch.nn.utils.clip_grad_norm_):
        torch.manual_seed(0)
        weights = [torch.nn.Parameter(torch.zeros(size, 3)) for size in sizes]
        for weight in weights:
            weight.grad = torch.randn_like(weight)
        clip([*weights, torch.nn.Parameter(torch.zeros(1))], limit)  # the last has no gradient
        results.append([weight.grad for weight in weights])
    torch.testing.assert_close(*results)
