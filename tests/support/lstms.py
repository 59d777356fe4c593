"""Running `padless.nn.LSTM` beside `nn.LSTM`."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import padless


def twins(*sizes, **options):
    torch.manual_seed(0)
    ours, stock = padless.nn.LSTM(*sizes, **options), nn.LSTM(*sizes, **options)
    stock.load_state_dict(ours.state_dict())
    return ours, stock


def packed(lengths, width):
    return pack_sequence([torch.randn(length, width) for length in lengths], enforce_sorted=False)


def data_of(value):
    return value.data if isinstance(value, PackedSequence) else value


def with_gradient(value, dtype):
    data = data_of(value).detach().to(dtype).requires_grad_()
    return value._replace(data=data) if isinstance(value, PackedSequence) else data


def everything(lstm, inputs, state=None):
    """The results, and the gradients of all that went in, for a seeded slope."""
    dtype = lstm.weight_hh_l0.dtype
    inputs = with_gradient(inputs, dtype)
    state = state and tuple(with_gradient(part, dtype) for part in state)
    outputs, last = lstm(inputs, state)
    results, random = [data_of(outputs), *last], torch.Generator().manual_seed(0)
    slopes = [torch.randn(each.shape, generator=random).to(dtype) for each in results]
    given = [data_of(inputs), *(state or ()), *lstm.parameters()]
    layout = list(outputs[1:]) if isinstance(outputs, PackedSequence) else []
    return [*results, *torch.autograd.grad(results, given, slopes), *layout]


@contextmanager
def never_stock():
    with mock.patch.object(nn.LSTM, "forward", side_effect=AssertionError("PyTorch's kernel ran")):
        yield


def assert_same(ours, stock, inputs, state=None, tolerance=2e-5):
    """The reference runs in double precision, and errors count against each tensor's size."""
    with never_stock():
        found = everything(ours, inputs, state)
    for actual, expected in zip(found, everything(stock.double(), inputs, state), strict=True):
        size = 1 if expected is None else max(1, expected.detach().nan_to_num(0, 0, 0).abs().max())
        options = {"atol": tolerance * float(size), "rtol": 0, "equal_nan": True}
        torch.testing.assert_close(actual, expected, check_dtype=False, **options)
