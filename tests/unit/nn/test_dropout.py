"""The toolkit's dropout against PyTorch's."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.nn.dropout import dropout


@given(st.floats(0.05, 0.9))
def test_dropout_matches_pytorch_in_rate_scale_and_gradient(rate):
    torch.manual_seed(0)
    ones = torch.ones(501, 201, requires_grad=True)
    ours, reference = dropout(ones, rate, True), torch.nn.functional.dropout(ones, rate)
    assert abs((ours == 0).float().mean() - (reference == 0).float().mean()) < 0.01
    torch.testing.assert_close(ours.unique(), reference.unique(), rtol=1e-3, atol=0)
    assert torch.autograd.grad(ours.sum(), ones)[0].equal(ours)
    # Neighbouring elements take their bits from the same random number.
    neighbours = torch.stack([ours.flatten()[:-1], ours.flatten()[1:]])
    assert abs(torch.corrcoef(neighbours)[0, 1]) < 0.02
    assert dropout(ones, rate, False).equal(ones)
