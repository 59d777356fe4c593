"""Tests of code that runs only on a GPU, with meta tensors, fake tensors and mocks instead."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from rnns import random_packed
from torch._subclasses.fake_tensor import FakeTensorMode
from torch_calls import RecordTorchCalls

import padless
from padless.nn import CharCNN, masked_rnn
from padless.nn.char_cnn import scattered_max
from padless.nn.device_check import check_device_works
from padless.nn.kernels import rnn_reference
from padless.nn.ragged import Ragged
from padless.nn.rnn import run_unpacked
from padless.strategies import Mask, Pack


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
            rnn_reference.rnn_precision(torch.empty(2, dtype=asked, device="cuda")) as x,
        ):
            assert (x.dtype, torch.is_autocast_enabled("cuda")) == expected
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)


def test_mask_puts_each_directions_weights_in_one_buffer_off_the_cpu():
    lstm = torch.nn.LSTM(3, 2, bidirectional=True)
    contiguous = masked_rnn._in_one_buffer(lstm.all_weights[1])
    assert_identical(contiguous, list(lstm.all_weights[1]))
    assert sum(w.sum() for w in contiguous).grad_fn is not None

    plan = Mask().plan(torch.tensor([2, 1])).to("meta")
    with RecordTorchCalls() as calls:
        plan.run(lstm.to("meta"), torch.empty(3, 3, device="meta"), torch.arange(3, device="meta"))
    offsets = [[w.storage_offset() for w in arguments[2]] for arguments, _ in calls.to("lstm")]
    assert offsets == [[0, 24, 40, 48]] * 2


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
@given(st.integers(1, 4), st.integers(1, 4), st.booleans(), st.booleans())
def test_running_a_rectangle_unpacked_gives_the_packed_results_and_gradients(
    layer, steps, sentences, batch_first, has_state
):
    torch.manual_seed(0)
    rnn = layer(3, 2, num_layers=2, batch_first=batch_first, bidirectional=True)
    data, batch_sizes, *_ = random_packed([steps] * sentences, 3)
    packed = torch.nn.utils.rnn.PackedSequence(data, batch_sizes, torch.randperm(sentences))
    h_0 = torch.randn(4, sentences, 2)
    state = None if not has_state else (h_0, -h_0) if layer is torch.nn.LSTM else h_0
    results = run_unpacked(rnn, rnn, packed, state), rnn(packed, state)
    torch.testing.assert_close(*results)
    losses = [outputs.data.cumsum(0).sum() for outputs, _ in results]
    torch.testing.assert_close(*(torch.autograd.grad(x, rnn.weight_ih_l0) for x in losses))


@pytest.mark.parametrize("layer", [padless.nn.LSTM, padless.nn.GRU, torch.nn.LSTM, torch.nn.GRU])
@pytest.mark.parametrize(
    ("lengths", "kernel", "shape"),
    [([3, 3], "auto", (3, 2, 5)), ([3, 2], "auto", (5, 5)), ([3, 3], "torch", (6, 5))],
)
def test_only_rectangles_are_passed_unpacked_off_the_cpu(layer, lengths, kernel, shape):
    rnn, tokens = layer(5, 2, bidirectional=True).to("meta"), sum(lengths)
    plan = Pack(kernel).plan(torch.tensor(lengths)).to("meta")
    with RecordTorchCalls() as calls:
        outputs = plan.run(rnn, torch.empty(tokens, 5).to("meta"), torch.arange(tokens).to("meta"))
    ((arguments, _),) = calls.to(rnn.mode.lower())
    assert arguments[0].shape == shape and outputs.shape == (tokens, 4)


def test_an_initial_state_for_too_many_sentences_is_rejected_off_the_cpu():
    lstm, state = padless.nn.LSTM(5, 2).to("meta"), torch.empty(1, 3, 2, device="meta")
    with pytest.raises(RuntimeError, match="Expected hidden"):
        lstm(random_packed([3, 3], 5).to("meta"), (state, state))


@pytest.mark.parametrize("num_tags", [3, 30])
def test_the_crf_reads_nothing_back_from_the_device(num_tags):
    # A meta tensor has no values, so any read that would synchronize a GPU fails here.
    crf = padless.nn.CRF(num_tags).to("meta")
    scores = random_packed([3, 1], num_tags).to("meta")
    crf(scores, scores._replace(data=scores.data.argmax(1))).backward()
    assert crf.moves.grad.is_meta and crf.decode(scores).data.shape == (4,)


@pytest.mark.parametrize(("lengths", "padded_calls"), [([3, 1, 2], 1), ([3, 3], 0)])
def test_off_the_cpu_attention_runs_once_and_linear_layers_see_only_real_tokens(
    lengths, padded_calls
):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    encoder = padless.nn.TransformerEncoder(layer, 1).to("meta")
    plan = Pack().plan(lengths).to("meta")
    with RecordTorchCalls() as calls:
        plan.run(encoder, torch.empty(6, 4, device="meta")).sum().backward()
    ((arguments, _),) = calls.to("scaled_dot_product_attention")
    assert arguments[0].shape == (len(lengths), 2, 3, 2)
    assert [len(arguments[0]) for arguments, _ in calls.to("linear")] == [6] * 4
    assert (plan.calls.packed, plan.calls.padded) == (1, padded_calls)


@pytest.mark.parametrize("mode", ["mean", "max", "sum", "last"])
@pytest.mark.parametrize("padding_mode", ["zeros", "replicate"])
def test_the_packed_layers_and_pool_read_nothing_back_from_the_device(mode, padding_mode):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    conv = padless.nn.Conv1d(4, 4, 3, padding="same", padding_mode=padding_mode)
    model = torch.nn.Sequential(conv, padless.nn.TransformerEncoder(layer, 1)).to("meta")
    outputs = model(random_packed([1, 3, 2], 4).to("meta"))
    padless.nn.pool(outputs, mode).sum().backward()
    assert conv.weight.grad.is_meta and padless.nn.positions(outputs).data.is_meta


def test_a_gpu_that_cannot_compute_is_rejected_with_advice(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(padless.ConfigError) as caught:
        check_device_works("cuda:0", "the GPU", "trainer=cpu")
    for part in ("no kernel image is available.", "CUDA 13.0", "update the driver", "trainer=cpu"):
        assert part in str(caught.value)
