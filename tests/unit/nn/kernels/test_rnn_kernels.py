"""The C kernel and the PyTorch kernel of `padless.nn.LSTM` and `GRU`, against PyTorch's layers.

`.ci/check-kernels` also runs these tests under sanitizers.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from rnns import (
    KINDS,
    as_hx,
    assert_matches_reference,
    forbid_reference_kernel,
    outputs_and_gradients,
    parts_of,
    random_packed,
    rnn_pair,
)
from torch import nn

from padless import Packing
from padless.nn.fastest_rnn import fastest_rnn
from padless.nn.kernels.rnn_reference import packed_rnn

pytestmark = [pytest.mark.usefixtures("kernel"), pytest.mark.parametrize("kind", KINDS)]
widths = st.integers(1, 20) | st.sampled_from([31, 32, 33, 47, 64, 65])
many_lengths = st.lists(st.integers(1, 6), min_size=1, max_size=15)


@given(
    st.integers(1, 7),
    widths,
    many_lengths,
    st.sampled_from(["packed", "sorted", "padded", "one sentence"]),
    st.fixed_dictionaries(
        {"num_layers": st.integers(1, 3)}
        | dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())
    ),
    st.booleans(),
)
def test_outputs_and_all_gradients_match_pytorch(
    kind, size, hidden, lengths, layout, options, has_state
):
    ours, reference = rnn_pair(kind, size, hidden, **options)
    shape = [len(lengths), lengths[0]] if options["batch_first"] else [lengths[0], len(lengths)]
    inputs = {
        "packed": random_packed(lengths, size),
        "sorted": nn.utils.rnn.PackedSequence(*random_packed(lengths, size)[:2]),
        "padded": torch.randn(*shape, size),
        "one sentence": torch.randn(lengths[0], size),
    }[layout]
    batch = [] if layout == "one sentence" else [len(lengths)]
    state = (
        as_hx(kind, *torch.randn(2, len(ours.all_weights), *batch, hidden)) if has_state else None
    )
    assert_matches_reference(ours, reference, inputs, state)
    with torch.no_grad(), forbid_reference_kernel():
        _, last = ours(inputs, state)  # without gradients, the kernel saves no activations
    last = parts_of(last)
    assert_identical(last, outputs_and_gradients(ours, inputs, state)[1 : 1 + len(last)])


@given(widths, many_lengths, st.integers(1, 9))
def test_tokens_that_share_an_input_row_match_the_reference_kernel(kind, hidden, lengths, words):
    rnn, reference = rnn_pair(kind, 3, hidden, bidirectional=True)
    inputs, rows = torch.randn(words, 3, requires_grad=True), torch.randint(words, [sum(lengths)])
    packing, gradient = (
        Packing.from_lengths(torch.tensor(lengths)),
        torch.randn(len(rows), 2 * hidden),
    )
    with forbid_reference_kernel():
        ours = fastest_rnn(rnn, inputs, rows, packing)
    results = [
        [outputs, *torch.autograd.grad(outputs, [inputs, *layer.parameters()], gradient)]
        for layer, outputs in [
            (rnn, ours),
            (reference, packed_rnn(reference, inputs, rows, packing)),
        ]
    ]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[1], [1] * 13, [40, 1, 17, 17, 3]], ids=str)
def test_a_full_size_layer_matches_pytorch(kind, lengths):
    assert_matches_reference(
        *rnn_pair(kind, 150, 200, bidirectional=True), random_packed(lengths, 150)
    )


def test_a_sequence_of_thousands_of_steps_matches_pytorch(kind):
    ours, reference = rnn_pair(kind, 2, 3, bidirectional=True)
    inputs = torch.randn(10_000 if kind == "LSTM" else 2_000, 2, 2)  # `nn.GRU` is slow on this.
    with forbid_reference_kernel():
        found = outputs_and_gradients(ours, inputs)
    torch.testing.assert_close(
        found, outputs_and_gradients(reference, inputs), atol=2e-3, rtol=1e-3
    )
    torch.testing.assert_close(found[0], reference(inputs)[0])


@pytest.mark.parametrize("scale", [1e-6, 30, 1e3, 1e30])
def test_tiny_and_saturated_gates_match_pytorch(kind, scale):
    ours, reference = rnn_pair(kind, 1, 19, bias=False, bidirectional=True)
    inputs = random_packed([7, 3, 1], 1)
    inputs.data.mul_(scale)
    assert_matches_reference(ours, reference, inputs)
    outputs = ours(inputs)[0].data.double()
    torch.testing.assert_close(outputs, reference(inputs.double())[0].data, atol=3e-7, rtol=1e-4)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("where", ["input", "h", "c", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"])
def test_nan_and_infinity_spread_as_in_pytorch(kind, where, value):
    ours, reference = rnn_pair(kind, 3, 9, bidirectional=True)
    inputs, (h, c) = random_packed([4, 2, 3], 3), torch.randn(2, 2, 3, 9)
    corrupted = {"input": inputs.data, "h": h, "c": c, **ours.state_dict()}[where]
    corrupted.view(-1)[10] = value
    reference.load_state_dict(ours.state_dict())
    assert_matches_reference(ours, reference, inputs, as_hx(kind, h, c) if where in "hc" else None)


def test_inputs_states_weights_and_gradients_may_be_non_contiguous(kind):
    ours, reference = rnn_pair(kind, 5, 7, bidirectional=True, batch_first=True)
    ours.weight_hh_l0.data = ours.weight_hh_l0.data.T.contiguous().T
    inputs = torch.randn(10, 4, 3).permute(2, 1, 0)[..., ::2]
    state = torch.randn(7, 3, 2).permute(2, 1, 0), torch.randn(2, 1, 7).expand(2, 3, 7)
    assert_matches_reference(ours, reference, inputs, as_hx(kind, *state))
    # The gradient of a sum is an expanded scalar, so it isn't contiguous either.
    sums = [rnn(inputs.to(rnn.bias_hh_l0.dtype))[0].sum() for rnn in (ours, reference)]
    found = map(torch.autograd.grad, sums, [ours.weight_hh_l0, reference.weight_hh_l0])
    torch.testing.assert_close(*found, check_dtype=False, atol=1e-5, rtol=1e-5)


def test_a_second_backward_pass_repeats_the_gradients_only_with_retain_graph(kind):
    rnn, _ = rnn_pair(kind, 3, 9, 2, bidirectional=True)
    loss = rnn(random_packed([4, 2, 3], 3))[0].data.square().sum()
    first = torch.autograd.grad(loss, list(rnn.parameters()), retain_graph=True)
    assert_identical(torch.autograd.grad(loss, list(rnn.parameters())), first)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_second_order_gradients_match_pytorch(kind):
    results, inputs = [], random_packed([4, 2, 3], 3)
    inputs.data.requires_grad_()
    for rnn in rnn_pair(kind, 3, 5, 2, bidirectional=True):
        outputs, state = rnn(inputs)
        (gradient,) = torch.autograd.grad(
            outputs.data.sum() + parts_of(state)[0].sum(), inputs.data, create_graph=True
        )
        results.append(torch.autograd.grad(gradient.square().sum(), list(rnn.parameters())))
    torch.testing.assert_close(*results)


def test_dropout_between_layers_draws_the_same_masks_as_pytorch(kind):
    results, inputs = [], random_packed([4, 2, 3], 3)
    for rnn in rnn_pair(kind, 3, 9, 3, dropout=0.4, bidirectional=True):
        torch.manual_seed(1)
        results.append([*outputs_and_gradients(rnn, inputs), rnn.eval()(inputs)[0].data])
    torch.testing.assert_close(*results)
    assert not torch.allclose(results[0][0], results[0][-1])


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("has_state", [False, True])
def test_results_on_several_threads_are_correct_and_repeatable(
    kind, has_state, bidirectional, threads, set_threads
):
    ours, reference = rnn_pair(kind, 3, 37, bidirectional=bidirectional)
    inputs = random_packed([5, 1, 2, 3] * 9 + [7], 3)
    state = as_hx(kind, *torch.randn(2, 1 + bidirectional, 37, 37)) if has_state else None
    set_threads(threads)
    assert_matches_reference(ours, reference, inputs, state)
    assert_identical(
        outputs_and_gradients(ours, inputs, state), outputs_and_gradients(ours, inputs, state)
    )


def test_python_threads_can_share_one_layer(kind, set_threads):
    set_threads(2)
    rnn, _ = rnn_pair(kind, 8, 40, bidirectional=True)
    batches = [random_packed([9, 3, size] * 4, 8) for size in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda inputs: outputs_and_gradients(rnn, inputs), batches))
    assert_identical(together, [outputs_and_gradients(rnn, inputs) for inputs in batches])
