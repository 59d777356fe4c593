"""Helpers that compare `padless.nn.LSTM` with PyTorch's `nn.LSTM`, the reference."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import padless


def lstm_pair(*sizes, **options):
    """Return a `padless.nn.LSTM` and an `nn.LSTM` with the same weights."""
    torch.manual_seed(0)
    ours, reference = padless.nn.LSTM(*sizes, **options), nn.LSTM(*sizes, **options)
    reference.load_state_dict(ours.state_dict())
    return ours, reference


def random_packed(lengths, width):
    return pack_sequence([torch.randn(length, width) for length in lengths], enforce_sorted=False)


def data_of(value):
    return value.data if isinstance(value, PackedSequence) else value


def with_gradient(value, dtype):
    data = data_of(value).detach().to(dtype).requires_grad_()
    return value._replace(data=data) if isinstance(value, PackedSequence) else data


def outputs_and_gradients(lstm, inputs, state=None):
    """Return the outputs, the final state, and the gradients of the inputs and all weights.

    The backward pass starts from seeded random gradients, so two calls can be compared.
    """
    dtype = lstm.weight_hh_l0.dtype
    inputs = with_gradient(inputs, dtype)
    state = state and tuple(with_gradient(part, dtype) for part in state)
    outputs, last = lstm(inputs, state)
    results, random = [data_of(outputs), *last], torch.Generator().manual_seed(0)
    output_gradients = [torch.randn(each.shape, generator=random).to(dtype) for each in results]
    given = [data_of(inputs), *(state or ()), *lstm.parameters()]
    layout = list(outputs[1:]) if isinstance(outputs, PackedSequence) else []
    return [*results, *torch.autograd.grad(results, given, output_gradients), *layout]


@contextmanager
def forbid_reference_kernel():
    """Fail if `nn.LSTM.forward` runs, so that a test can't compare the reference with itself."""
    with mock.patch.object(nn.LSTM, "forward", side_effect=AssertionError("PyTorch's kernel ran")):
        yield


def assert_matches_reference(ours, reference, inputs, state=None, tolerance=2e-5):
    """The reference runs in float64. The tolerance scales with each tensor's largest value."""
    with forbid_reference_kernel():
        found = outputs_and_gradients(ours, inputs, state)
    wanted = outputs_and_gradients(reference.double(), inputs, state)
    for actual, expected in zip(found, wanted, strict=True):
        size = 1 if expected is None else max(1, expected.detach().nan_to_num(0, 0, 0).abs().max())
        options = {"atol": tolerance * float(size), "rtol": 0, "equal_nan": True}
        torch.testing.assert_close(actual, expected, check_dtype=False, **options)
