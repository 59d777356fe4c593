"""The pad, mask and pack strategies on a single RNN layer.

`model/test_network.py` compares the strategies on the tagger's whole network.
"""

from unittest import mock

import pytest
import torch
from torch import nn

import padless
from padless import ConfigError
from padless.nn.kernels import library, lstm_autograd
from padless.strategies import Mask, Pack, Pad

# With these strategies, a sentence's result doesn't depend on the rest of its batch.
EXACT_STRATEGIES = [Mask(), Mask(length=45), Pack(), Pack("torch")]


@pytest.mark.parametrize("lengths", [[40, 1, 17, 17, 3, 80], [9] * 40, [5] * 40, [1] * 5, [300]])
@pytest.mark.parametrize("strategy", [Mask(), Pack()])
def test_mask_and_pack_match_the_reference_kernel_on_a_full_size_layer(
    strategy, lengths, monkeypatch
):
    # Keep Pack() from falling back to the reference kernel on a batch of equal lengths.
    monkeypatch.setattr("padless.nn.kernels.dispatch.MIN_FUSED_STEPS", 1000)
    torch.manual_seed(0)
    lstm, inputs = nn.LSTM(150, 200, bidirectional=True), torch.randn(60, 150, requires_grad=True)
    rows, gradient = torch.randint(60, (sum(lengths),)), torch.randn(sum(lengths), 400)
    results = []
    for each in (strategy, Pack("torch")):
        outputs = each.plan(torch.tensor(lengths)).run(lstm, inputs, rows)
        results.append(
            [outputs, *torch.autograd.grad(outputs, [inputs, *lstm.parameters()], gradient)]
        )
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def uses_padless_kernel(strategy, lengths):
    lstm, rows = padless.nn.LSTM(2, 2, bidirectional=True), torch.arange(sum(lengths))
    with mock.patch.object(
        lstm_autograd.LSTMLayerFunction, "apply", wraps=lstm_autograd.LSTMLayerFunction.apply
    ) as apply:
        strategy.plan(torch.tensor(lengths)).run(lstm, torch.ones(len(rows), 2), rows)
    return apply.called


@pytest.mark.parametrize("strategy", [Pad(), *EXACT_STRATEGIES])
def test_only_pack_with_kernel_auto_uses_a_padless_kernel(strategy):
    assert uses_padless_kernel(strategy, [2, 1]) == (strategy == Pack())


@pytest.mark.parametrize(("lengths", "fused"), [([9, 9], True), ([9, 8], False), ([2, 2], False)])
def test_without_the_c_kernel_a_long_batch_of_equal_lengths_uses_the_reference_kernel(
    lengths, fused, monkeypatch
):
    assert uses_padless_kernel(Pack(), lengths) or not library.instruction_set
    monkeypatch.setattr(library, "instruction_set", None)
    assert uses_padless_kernel(Pack(), lengths) != fused


@pytest.mark.parametrize("kind", [nn.LSTM, padless.nn.LSTM, nn.GRU])
@pytest.mark.parametrize("strategy", [Pad(), *EXACT_STRATEGIES])
def test_batch_first_does_not_change_the_outputs(strategy, kind):
    results = []
    for batch_first in (False, True):
        torch.manual_seed(0)
        rnn = kind(2, 3, batch_first=batch_first, bidirectional=True)
        plan = strategy.plan(torch.tensor([2, 4, 1]))
        results.append(plan.run(rnn, torch.randn(7, 2), torch.arange(7)))
    torch.testing.assert_close(*results)


def test_a_hook_on_the_layer_is_called_under_pack():
    lstm, calls = padless.nn.LSTM(2, 2, bidirectional=True), []
    lstm.register_forward_hook(lambda *_: calls.append(1))
    Pack().plan(torch.tensor([2, 1])).run(lstm, torch.ones(3, 2), torch.arange(3))
    assert calls == [1]


def test_a_fixed_length_pads_short_sentences_and_rejects_longer_ones():
    assert Pad(length=7).plan(torch.tensor([2, 3])).positions == 14
    with pytest.raises(ConfigError, match=r"strategy\.length is 2"):
        Pad(length=2).plan(torch.tensor([2, 3]))
