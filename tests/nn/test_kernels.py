"""Each of our LSTM kernels against `nn.LSTM`. `.ci/check-kernels` runs these under sanitizers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from lstms import assert_same, everything, never_stock, packed, twins
from torch import nn

from padless.nn.kernels.lstm_reference import packed_rnn
from padless.nn.lstm import fastest_rnn
from padless.nn.packing import Packing

pytestmark = pytest.mark.usefixtures("kernel")
widths = st.integers(1, 20) | st.sampled_from([31, 32, 33, 47, 64, 65])
many_lengths = st.lists(st.integers(1, 6), min_size=1, max_size=15)


@given(
    st.integers(1, 7),
    widths,
    many_lengths,
    st.sampled_from(["packed", "sorted", "rectangle", "one sentence"]),
    st.fixed_dictionaries(
        {"num_layers": st.integers(1, 3)}
        | dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())
    ),
    st.booleans(),
)
def test_values_and_all_gradients(size, hidden, lengths, form, options, has_state):
    ours, stock = twins(size, hidden, **options)
    shape = [len(lengths), lengths[0]] if options["batch_first"] else [lengths[0], len(lengths)]
    inputs = {
        "packed": packed(lengths, size),
        "sorted": nn.utils.rnn.PackedSequence(*packed(lengths, size)[:2]),
        "rectangle": torch.randn(*shape, size),
        "one sentence": torch.randn(lengths[0], size),
    }[form]
    batch = [] if form == "one sentence" else [len(lengths)]
    state = tuple(torch.randn(2, len(ours.all_weights), *batch, hidden)) if has_state else None
    assert_same(ours, stock, inputs, state)
    with torch.no_grad(), never_stock():
        _, last = ours(inputs, state)  # which keeps nothing for a backward pass
    assert_identical(list(last), everything(ours, inputs, state)[1:3])


@given(widths, many_lengths, st.integers(1, 9))
def test_tokens_that_share_a_row(hidden, lengths, words):
    lstm, _ = twins(3, hidden, bidirectional=True)
    inputs, rows = torch.randn(words, 3, requires_grad=True), torch.randint(words, [sum(lengths)])
    packing, slope = Packing.from_lengths(torch.tensor(lengths)), torch.randn(len(rows), 2 * hidden)
    stock = nn.LSTM(3, hidden, bidirectional=True)
    stock.load_state_dict(lstm.state_dict())
    with never_stock():
        ours = fastest_rnn(lstm, inputs, rows, packing)
    results = [
        [outputs, *torch.autograd.grad(outputs, [inputs, *rnn.parameters()], slope)]
        for rnn, outputs in [(lstm, ours), (stock, packed_rnn(stock, inputs, rows, packing))]
    ]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[1], [1] * 13, [40, 1, 17, 17, 3]], ids=str)
def test_the_reference_sizes(lengths):
    assert_same(*twins(150, 200, bidirectional=True), packed(lengths, 150))


def test_10000_steps():
    ours, stock = twins(2, 3, bidirectional=True)
    inputs = torch.randn(10_000, 2, 2)
    with never_stock():
        found = everything(ours, inputs)
    torch.testing.assert_close(found, everything(stock, inputs), atol=2e-3, rtol=1e-3)
    torch.testing.assert_close(found[0], stock(inputs)[0])


@pytest.mark.parametrize("scale", [1e-6, 30, 1e3, 1e30])
def test_tiny_and_saturated_gates(scale):
    ours, stock = twins(1, 19, bias=False, bidirectional=True)
    inputs = packed([7, 3, 1], 1)
    inputs.data.mul_(scale)
    assert_same(ours, stock, inputs)
    outputs = ours(inputs)[0].data.double()
    torch.testing.assert_close(outputs, stock(inputs.double())[0].data, atol=3e-7, rtol=1e-4)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("where", ["input", "h", "c", "weight_hh_l0", "bias_ih_l0"])
def test_nan_and_infinity_spread_as_in_pytorch(where, value):
    ours, stock = twins(3, 9, bidirectional=True)
    inputs, (h, c) = packed([4, 2, 3], 3), torch.randn(2, 2, 3, 9)
    spoilt = {"input": inputs.data, "h": h, "c": c, **ours.state_dict()}[where]
    spoilt.view(-1)[10] = value
    stock.load_state_dict(ours.state_dict())
    assert_same(ours, stock, inputs, (h, c) if where in "hc" else None)


def test_nothing_need_be_contiguous():
    ours, stock = twins(5, 7, bidirectional=True, batch_first=True)
    ours.weight_hh_l0.data = ours.weight_hh_l0.data.T.contiguous().T
    inputs = torch.randn(10, 4, 3).permute(2, 1, 0)[..., ::2]
    state = torch.randn(7, 3, 2).permute(2, 1, 0), torch.randn(2, 1, 7).expand(2, 3, 7)
    assert_same(ours, stock, inputs, state)
    # The gradient of a sum is one number, expanded.
    sums = [lstm(inputs.to(lstm.bias_hh_l0.dtype))[0].sum() for lstm in (ours, stock)]
    found = map(torch.autograd.grad, sums, [ours.weight_hh_l0, stock.weight_hh_l0])
    torch.testing.assert_close(*found, check_dtype=False, atol=1e-5, rtol=1e-5)


def test_a_second_backward_pass_gives_the_same():
    lstm, _ = twins(3, 9, 2, bidirectional=True)
    loss = lstm(packed([4, 2, 3], 3))[0].data.square().sum()
    first = torch.autograd.grad(loss, list(lstm.parameters()), retain_graph=True)
    assert_identical(torch.autograd.grad(loss, list(lstm.parameters())), first)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_the_gradient_of_a_gradient():
    results, inputs = [], packed([4, 2, 3], 3)
    inputs.data.requires_grad_()
    for lstm in twins(3, 5, 2, bidirectional=True):
        outputs, (h, _) = lstm(inputs)
        (slope,) = torch.autograd.grad(outputs.data.sum() + h.sum(), inputs.data, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), list(lstm.parameters())))
    torch.testing.assert_close(*results)


def test_dropout_between_layers_draws_pytorchs_masks():
    results, inputs = [], packed([4, 2, 3], 3)
    for lstm in twins(3, 9, 3, dropout=0.4, bidirectional=True):
        torch.manual_seed(1)
        results.append([*everything(lstm, inputs), lstm.eval()(inputs)[0].data])
    torch.testing.assert_close(*results)
    assert not torch.allclose(results[0][0], results[0][-1])


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("has_state", [False, True])
def test_threads_split_the_sentences_and_repeat(has_state, bidirectional, threads, set_threads):
    ours, stock = twins(3, 37, bidirectional=bidirectional)
    inputs = packed([5, 1, 2, 3] * 9 + [7], 3)
    state = tuple(torch.randn(2, 1 + bidirectional, 37, 37)) if has_state else None
    set_threads(threads)
    assert_same(ours, stock, inputs, state)
    assert_identical(everything(ours, inputs, state), everything(ours, inputs, state))


def test_python_threads_share_one_lstm(set_threads):
    set_threads(2)
    lstm, _ = twins(8, 40, bidirectional=True)
    batches = [packed([9, 3, size] * 4, 8) for size in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda inputs: everything(lstm, inputs), batches))
    assert_identical(together, [everything(lstm, inputs) for inputs in batches])
