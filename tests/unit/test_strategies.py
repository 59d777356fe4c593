"""The pad, mask and pack strategies on a single layer.

`model/test_network.py` compares the strategies on the tagger's whole network.
"""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from packed_layers import assert_same_values_and_gradients, encoder_pair, run_alone
from torch import nn

import padless
from padless import ConfigError
from padless.nn.kernels import library, rnn_autograd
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
        rnn_autograd.RNNLayerFunction, "apply", wraps=rnn_autograd.RNNLayerFunction.apply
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


LAYERS = {
    "lstm": lambda: padless.nn.LSTM(4, 3, bidirectional=True),
    "gru": lambda: padless.nn.GRU(4, 3, bidirectional=True),
    "deep gru": lambda: padless.nn.GRU(4, 3, num_layers=2, bidirectional=True),
    "one-way gru": lambda: nn.GRU(4, 3),
    "projected lstm": lambda: nn.LSTM(4, 3, num_layers=2, proj_size=2, bidirectional=True),
    "attention": lambda: encoder_pair(4, 2)[0],
    "torch's attention": lambda: encoder_pair(4, 2, batch_first=False)[1],
    "conv": lambda: padless.nn.Conv1d(4, 3, 3, padding="same", dilation=2),
    "torch's conv": lambda: nn.Conv1d(4, 2, 3, padding=1, groups=2),
    "replicating conv": lambda: padless.nn.Conv1d(4, 3, 3, padding=1, padding_mode="replicate"),
}
ALL_STRATEGIES = [Pad(), *EXACT_STRATEGIES]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", LAYERS)
@given(
    st.sampled_from(EXACT_STRATEGIES),
    st.lists(st.integers(1, 6), min_size=1, max_size=5),
    st.booleans(),
)
def test_mask_and_pack_give_each_sentence_what_it_gets_alone(name, strategy, lengths, has_hook):
    torch.manual_seed(0)
    layer, words = LAYERS[name](), torch.randn(5, 4, requires_grad=True)
    rows = torch.randint(5, [sum(lengths)])
    expected = torch.cat([run_alone(layer, sentence) for sentence in words[rows].split(lengths)])
    if has_hook:  # The hook changes the result, so skipping it would be noticed.
        layer.register_forward_hook(lambda _, inputs, outputs: negated(outputs))
        is_masked_rnn = isinstance(strategy, Mask) and isinstance(layer, nn.RNNBase)
        expected = expected if is_masked_rnn else -expected  # Mask reads only an RNN's weights.
    plan, leaves = strategy.plan(lengths), [words, *layer.parameters()]
    assert_same_values_and_gradients(plan.run(layer, words, rows), expected, leaves)
    torch.testing.assert_close(plan.run(layer, words[rows]), expected)


def negated(outputs):
    if isinstance(outputs, nn.utils.rnn.PackedSequence):
        return outputs._replace(data=-outputs.data)
    return (negated(outputs[0]), outputs[1]) if isinstance(outputs, tuple) else -outputs


@pytest.mark.parametrize(
    ("name", "is_exact"), [("gru", False), ("attention", False), ("conv", True)]
)
def test_pad_lets_the_layer_read_zero_padding(name, is_exact):
    torch.manual_seed(0)
    layer, tokens = LAYERS[name](), torch.randn(7, 4)
    short = Pad().plan([2, 5]).run(layer, tokens)[:2]
    torch.testing.assert_close(short, run_alone(layer, F.pad(tokens[:2], (0, 0, 0, 3)))[:2])
    assert torch.allclose(short, run_alone(layer, tokens[:2]), atol=1e-5) == is_exact


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
@pytest.mark.parametrize("training", [True, False])
def test_causal_attention_is_exact_under_every_strategy(strategy, training):
    encoder, tokens = encoder_pair(4, 2)[0].train(training), torch.randn(7, 4)
    expected = [run_alone(encoder, sentence, is_causal=True) for sentence in tokens.split([2, 5])]
    with torch.set_grad_enabled(training):  # Without gradients, PyTorch has a separate fast path.
        outputs = strategy.plan([2, 5]).run(encoder, tokens, is_causal=True)
    torch.testing.assert_close(outputs, torch.cat(expected))


@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
def test_pad_and_unpad_match_pad_sequence_and_undo_each_other(strategy):
    plan, tokens = strategy.plan([2, 4, 1]), torch.randn(7, 3, 2, requires_grad=True)
    padded, mask = plan.pad(tokens)
    expected = nn.utils.rnn.pad_sequence(tokens.split([2, 4, 1]), batch_first=True)
    assert mask.shape == padded.shape[:2] == (3, getattr(strategy, "length", None) or 4)
    assert padded[:, :4].equal(expected) and padded[mask].equal(tokens) and not padded[~mask].any()
    assert_same_values_and_gradients(plan.unpad(padded), tokens, [tokens])
    assert plan.pad(torch.arange(7))[0][:, 0].tolist() == [0, 2, 6]


@pytest.mark.parametrize("name", ["gru", "attention", "conv"])
@pytest.mark.parametrize(
    ("strategy", "positions"), [(Pad(), 10), (Mask(length=6), 12), (Pack(), 7)]
)
def test_a_plan_counts_the_positions_that_were_really_computed(strategy, positions, name):
    plan, tokens = strategy.plan([2, 5]), torch.randn(7, 4)
    assert plan.computed_positions == 7  # Nothing has been padded yet.
    plan.to("cpu").run(LAYERS[name](), tokens)
    assert plan.computed_positions == positions
    plan.pad(tokens)  # This pads even under pack.
    assert plan.computed_positions == (positions + max(positions, 10)) / 2


@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda plan: plan.run(nn.Linear(4, 4), torch.ones(7, 4)), "not a Linear"),
        (lambda plan: plan.run(nn.Conv1d(4, 4, 3), torch.ones(7, 4)), 'padding="same"'),
        (lambda plan: plan.run(nn.GRU(4, 4), torch.ones(8, 4)), "for 7 tokens"),
        (lambda plan: plan.run(nn.GRU(4, 4), torch.ones(7, 4), is_causal=True), "not a GRU"),
        (lambda plan: plan.run(nn.Sequential(nn.Conv1d(4, 4, 1)), torch.ones(7, 4)), "at a time"),
        (lambda plan: plan.pad(plan.packing.pack(torch.ones(7))), "not a PackedSequence"),
        (lambda plan: plan.unpad(plan.pad(torch.ones(7))), "without its mask"),
        (lambda plan: plan.pad(torch.ones(2, 5, 4)), "for 7 tokens"),
        (lambda plan: plan.unpad(torch.ones(5, 2, 4)), r"needs \[2 sentences"),
    ],
)
def test_a_layer_or_a_tensor_that_does_not_fit_is_refused(strategy, call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(strategy.plan([2, 5]))


def test_a_plan_of_your_own_needs_only_positions_and_run():
    class Unchanged(padless.Plan):
        positions = 9

        def run(self, rnn, inputs, rows):
            return inputs[rows]

    plan = Unchanged(padless.Packing.from_lengths(torch.tensor([2, 5])))
    assert plan.is_used and plan.computed_positions == 9
    assert not Pad().plan([2, 5]).is_used
