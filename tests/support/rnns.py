"""Helpers that compare `padless.nn.LSTM` and `GRU` with PyTorch's, which are the reference."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import padless

KINDS = ["LSTM", "GRU"]


def rnn_pair(kind, *sizes, **options):
    """Return padless's and PyTorch's layer of this kind, with the same weights."""
    torch.manual_seed(0)
    ours, reference = (getattr(module, kind)(*sizes, **options) for module in (padless.nn, nn))
    reference.load_state_dict(ours.state_dict())
    return ours, reference


def random_packed(lengths, width):
    return pack_sequence([torch.randn(length, width) for length in lengths], enforce_sorted=False)


def as_hx(kind, h, c):
    """Return the initial state that this kind of layer takes. A GRU has no use for `c`."""
    return (h, c) if kind == "LSTM" else h


def parts_of(state):
    """Return an LSTM's or a GRU's state as a list of tensors, which is empty for None."""
    return [] if state is None else list(state) if isinstance(state, tuple) else [state]


def data_of(value):
    return value.data if isinstance(value, PackedSequence) else value


def with_gradient(value, dtype):
    data = data_of(value).detach().to(dtype).requires_grad_()
    return value._replace(data=data) if isinstance(value, PackedSequence) else data


def outputs_and_gradients(rnn, inputs, state=None):
    """Return the outputs, the final state, and the gradients of the inputs and all weights.

    The backward pass starts from seeded random gradients, so two calls can be compared.
    """
    dtype = rnn.weight_hh_l0.dtype
    inputs = with_gradient(inputs, dtype)
    parts = [with_gradient(part, dtype) for part in parts_of(state)]
    outputs, last = rnn(inputs, as_hx(rnn.mode, parts[0], parts[-1]) if parts else None)
    results, random = [data_of(outputs), *parts_of(last)], torch.Generator().manual_seed(0)
    output_gradients = [torch.randn(each.shape, generator=random).to(dtype) for each in results]
    given = [data_of(inputs), *parts, *rnn.parameters()]
    layout = list(outputs[1:]) if isinstance(outputs, PackedSequence) else []
    return [*results, *torch.autograd.grad(results, given, output_gradients), *layout]


@contextmanager
def forbid_reference_kernel():
    """Fail if PyTorch's `forward` runs, so that a test can't compare the reference with itself."""
    error = AssertionError("PyTorch's kernel ran")
    with (
        mock.patch.object(nn.LSTM, "forward", side_effect=error),
        mock.patch.object(nn.GRU, "forward", side_effect=error),
    ):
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
