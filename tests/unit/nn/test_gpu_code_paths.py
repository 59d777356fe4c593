"""Tests of code that runs only on a GPU, with meta tensors, fake tensors and mocks instead."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode
from torch_calls import RecordTorchCalls

import padless
from padless import strategies
from padless.nn import CharCNN
from padless.nn.char_cnn import scattered_max
from padless.nn.device_check import check_device_works
from padless.nn.kernels import lstm_reference
from padless.nn.ragged import Ragged
from padless.strategies import Mask


@given(st.lists(st.lists(st.just(0), max_size=5), min_size=1))
def test_scattered_max_matches_embedding_bag(lists):
    torch.manual_seed(0)
    rows = Ragged.from_lists(lists)
    values = torch.randn(len(rows.values), 3, dtype=torch.double, requires_grad=True)
    reference = F.embedding_bag(torch.arange(len(values)), values, rows.offsets[:-1], mode="max")
    outputs = scattered_max(values, rows), reference
    grad_output = torch.randn_like(reference)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(x, values, grad_output) for x in outputs))


def test_char_cnn_uses_scatter_reduce_in_fp32_off_the_cpu():
    cnn = CharCNN(9, 3, 4, 3).to("meta", torch.bfloat16)
    with RecordTorchCalls() as calls:
        cnn(Ragged.from_lists([[2, 3], [4]]).to("meta"))
    ((arguments, _),) = calls.to("scatter_reduce")
    assert arguments[3].dtype == torch.float32 and not calls.to("embedding_bag")


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(torch.bfloat16, (torch.float32, False)), (torch.half, (torch.half, True))],
)
def test_the_cudnn_lstm_runs_in_fp32_under_bf16_autocast_but_not_under_fp16(asked, expected):
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", asked)
    try:
        with (
            FakeTensorMode(),
            lstm_reference.rnn_precision(torch.empty(2, dtype=asked, device="cuda")) as x,
        ):
            assert (x.dtype, torch.is_autocast_enabled("cuda")) == expected
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)


def test_mask_puts_each_directions_weights_in_one_buffer_off_the_cpu():
    lstm = torch.nn.LSTM(3, 2, bidirectional=True)
    contiguous = strategies._in_one_buffer(lstm.all_weights[1])
    assert_identical(contiguous, list(lstm.all_weights[1]))
    assert sum(w.sum() for w in contiguous).grad_fn is not None

    plan = Mask().plan(torch.tensor([2, 1])).to("meta")
    with RecordTorchCalls() as calls:
        plan.run(lstm.to("meta"), torch.empty(3, 3, device="meta"), torch.arange(3, device="meta"))
    offsets = [[w.storage_offset() for w in arguments[2]] for arguments, _ in calls.to("lstm")]
    assert offsets == [[0, 24, 40, 48]] * 2


def test_a_gpu_that_cannot_compute_is_rejected_with_advice(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(padless.ConfigError) as caught:
        check_device_works("cuda:0", "the GPU", "trainer=cpu")
    for part in ("no kernel image is available.", "CUDA 13.0", "update the driver", "trainer=cpu"):
        assert part in str(caught.value)
