"""Mask, both pack kernels, and one sentence at a time through PyTorch's own layers, all agree."""

from dataclasses import fields, is_dataclass
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from taggers import collate_for, sample, sentences_of
from torch import nn

import padless
from padless.errors import ConfigError
from padless.model.embedder import Embedder
from padless.model.encoder import BiGRU, BiLSTM
from padless.model.heads import CRF, Softmax
from padless.model.network import Network
from padless.nn.kernels import library, lstm_autograd
from padless.strategies import Mask, Pack, Pad
from padless.tagging.formats import Sentence

EXACT = [Mask(), Mask(length=45), Pack(), Pack("torch")]
words = st.text("abcA1.", min_size=1, max_size=6)
sentences = st.lists(st.tuples(words, st.sampled_from("NVD")), min_size=1, max_size=9).map(
    lambda pairs: Sentence(*map(list, zip(*pairs, strict=True)))
)


def network_for(vocabulary, layers=1, head=Softmax, encoder=BiLSTM):
    torch.manual_seed(0)
    sizes = {"word_size": 4, "char_size": 3, "char_filters": 5, "feature_size": 2}
    embedder = Embedder(**vocabulary.input_sizes, **sizes)
    context = encoder(embedder.output_size, 6, layers)
    return Network(embedder, context, head(12, len(vocabulary.tags), None), 0.5).eval()


def as_one_module(encoder):
    """PyTorch's own deep RNN, sharing the encoder's parameters."""
    first = encoder.layers[0]
    kind = nn.LSTM if isinstance(first, nn.LSTM) else nn.GRU
    rnn = kind(first.input_size, first.hidden_size, len(encoder.layers), bidirectional=True)
    for depth, each in enumerate(encoder.layers):
        for name, parameter in each.named_parameters():
            setattr(rnn, name.replace("l0", f"l{depth}"), parameter)
    return rnn


def gradients(loss, network):
    return [g.to_dense() for g in torch.autograd.grad(loss, list(network.parameters()))]


@given(
    st.lists(sentences, min_size=1, max_size=6),
    st.integers(1, 3),
    st.sampled_from([Softmax, CRF]),
    st.sampled_from([BiLSTM, BiLSTM, BiGRU]),
)
def test_exact_strategies_match_one_sentence_at_a_time(batch_of, layers, head, encoder):
    collate, vocabulary = collate_for(batch_of, Pack())
    network = network_for(vocabulary, layers, head, encoder)  # in fp32, which our kernels take
    rnn, outputs, loss = as_one_module(network.encoder), [], 0
    for number in range(len(batch_of)):
        alone = collate([number])
        outputs.append(network.head(rnn(network.embedder(alone.words)[alone.rows])[0]))
        loss = loss + network.head.loss(outputs[-1], alone.tags, alone.plan.packing)
    expected = gradients(loss, network)

    for strategy in EXACT:
        batch = collate_for(batch_of, strategy)[0](range(len(batch_of)))
        torch.testing.assert_close(network(batch), torch.cat(outputs))
        torch.testing.assert_close(network.loss(batch), loss)
        found = gradients(network.loss(batch), network)
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[40, 1, 17, 17, 3, 80], [9] * 40, [5] * 40, [1] * 5, [300]])
@pytest.mark.parametrize("strategy", [Mask(), Pack()])
def test_fp32_at_full_size_matches_the_stock_kernel(strategy, lengths, monkeypatch):
    monkeypatch.setattr(
        "padless.nn.kernels.dispatch.FUSED_STEPS", 1000
    )  # or stock would meet itself
    torch.manual_seed(0)
    lstm, inputs = nn.LSTM(150, 200, bidirectional=True), torch.randn(60, 150, requires_grad=True)
    rows, slope = torch.randint(60, (sum(lengths),)), torch.randn(sum(lengths), 400)
    results = []
    for way in (strategy, Pack("torch")):
        outputs = way.plan(torch.tensor(lengths)).run(lstm, inputs, rows)
        results.append(
            [outputs, *torch.autograd.grad(outputs, [inputs, *lstm.parameters()], slope)]
        )
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("strategy", EXACT)
def test_gradients_accumulate(strategy):
    collate, vocabulary = collate_for(sample("val"), strategy)
    network, batch = network_for(vocabulary, 2, CRF), collate([0, 1])
    expected = gradients(2 * network.loss(batch), network)
    for _ in range(2):
        network.loss(batch).backward()
    torch.testing.assert_close(
        [weight.grad.to_dense() for weight in network.parameters()], expected
    )


def runs_ours(strategy, lengths):
    lstm, rows = padless.nn.LSTM(2, 2, bidirectional=True), torch.arange(sum(lengths))
    with mock.patch.object(
        lstm_autograd.LSTMLayerFunction, "apply", wraps=lstm_autograd.LSTMLayerFunction.apply
    ) as ours:
        strategy.plan(torch.tensor(lengths)).run(lstm, torch.ones(len(rows), 2), rows)
    return ours.called


@pytest.mark.parametrize("strategy", [Pad(), *EXACT])
def test_only_pack_uses_our_kernel_and_only_unless_told_not_to(strategy):
    assert runs_ours(strategy, [2, 1]) == (strategy == Pack())


@pytest.mark.parametrize(("lengths", "fused"), [([9, 9], True), ([9, 8], False), ([2, 2], False)])
def test_with_no_library_a_long_batch_of_one_length_is_fused(lengths, fused, monkeypatch):
    assert runs_ours(Pack(), lengths) or not library.instruction_set
    monkeypatch.setattr(library, "instruction_set", None)
    assert runs_ours(Pack(), lengths) != fused


@pytest.mark.parametrize("kind", [nn.LSTM, padless.nn.LSTM, nn.GRU])
@pytest.mark.parametrize("strategy", [Pad(), *EXACT])
def test_batch_first_changes_nothing(strategy, kind):
    results = []
    for batch_first in (False, True):
        torch.manual_seed(0)
        rnn, plan = (
            kind(2, 3, batch_first=batch_first, bidirectional=True),
            strategy.plan(torch.tensor([2, 4, 1])),
        )
        results.append(plan.run(rnn, torch.randn(7, 2), torch.arange(7)))
    torch.testing.assert_close(*results)


def test_a_hook_on_the_layer_is_called_under_pack():
    lstm, calls = padless.nn.LSTM(2, 2, bidirectional=True), []
    lstm.register_forward_hook(lambda *_: calls.append(1))
    Pack().plan(torch.tensor([2, 1])).run(lstm, torch.ones(3, 2), torch.arange(3))
    assert calls == [1]


def test_pad_differs_for_all_but_the_longest_sentence():
    short, long = Sentence(["a", "b"], ["N", "V"]), Sentence(["a"] * 5, ["N"] * 5)
    padded, vocabulary = collate_for([short, long], Pad())
    network = network_for(vocabulary)
    exact, inexact = network(collate_for([short, long], Pack())[0]([0, 1])), network(padded([0, 1]))
    assert (exact[:2] - inexact[:2]).abs().max() > 1e-3
    torch.testing.assert_close(exact[2:], inexact[2:])


def test_a_fixed_length_never_cuts():
    assert Pad(length=7).plan(torch.tensor([2, 3])).positions == 14
    with pytest.raises(ConfigError, match=r"strategy\.length is 2"):
        Pad(length=2).plan(torch.tensor([2, 3]))


def test_a_very_long_token_costs_only_its_own_characters():
    collate, vocabulary = collate_for([Sentence(["x" * 473, "ab", "c", "ab"], ["N"] * 4)], Pad())
    network, windows = network_for(vocabulary), []
    network.embedder.characters.filters.register_forward_hook(lambda *a: windows.append(len(a[2])))
    network(collate([0]))
    assert windows == [473 + 2 + 1]


def test_miss_cost_raises_the_loss_of_entities_only():
    both = [Sentence(["a", "b"], ["O", "O"]), Sentence(["a", "c"], ["O", "B-X"])]
    collate, vocabulary = collate_for(both, Pack())
    network = network_for(vocabulary)
    before = [network.loss(collate([n])) for n in (0, 1)]
    network.miss_cost = 2.0
    assert network.loss(collate([0])) == before[0] and network.loss(collate([1])) > before[1]


def tensors(bundle):
    for field in fields(bundle):
        value = getattr(bundle, field.name)
        if is_dataclass(value):
            yield from tensors(value)
        elif isinstance(value, torch.Tensor):
            yield field.name, value


@pytest.mark.parametrize("head", [Softmax, CRF])
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
def test_only_lengths_stay_on_the_cpu_and_a_step_reads_no_device_value(strategy, head):
    few_steps = sentences_of("Oslo/B-LOC wins/O", "No/O", "New/B-LOC York/I-LOC wins/O")
    collate, vocabulary = collate_for(few_steps, strategy)
    batch = collate(range(3)).to("meta")
    assert [name for name, t in tensors(batch) if t.is_cpu] == [
        "lengths",
        "batch_sizes",
        "sentence_ids",
    ]
    # A meta tensor has no values, so whatever would make a GPU wait fails here.
    network = network_for(vocabulary, 2, head).to("meta").train()
    network.loss(batch).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())
    assert network.predict(batch).shape == (batch.num_tokens,)


@pytest.mark.parametrize("numbers", [range(5), [0, 0]], ids=["ragged", "one length"])
@pytest.mark.parametrize("strategy", [Pad(), *EXACT[::2], Pack("torch")])
def test_bf16_autocast_is_close_and_keeps_the_crf_in_fp32(strategy, numbers):
    collate, vocabulary = collate_for([s for s in sample("val") if len(s.tokens) > 6], strategy)
    network, batch = network_for(vocabulary, 2, CRF), collate(numbers)
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.loss(batch)
    assert loss.dtype == torch.float32
    torch.testing.assert_close(loss, network.loss(batch), rtol=0.02, atol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(loss, network))


@pytest.mark.gpu
@pytest.mark.parametrize("head", [Softmax, CRF])
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
@pytest.mark.filterwarnings("error:RNN module weights")
def test_a_gpu_gives_the_cpus_answer(strategy, head):
    collate, vocabulary = collate_for(sample("val"), strategy)
    network, batch, results = network_for(vocabulary, 2, head), collate(range(20)), []
    network.encoder.layers.train()  # cuDNN differentiates in training mode only
    for device in ("cpu", "cuda"):
        loss = network.to(device).loss(batch.pin_memory().to(device))
        results.append([loss, *gradients(loss, network)])
    torch.testing.assert_close(*results, check_device=False, atol=1e-2, rtol=1e-2)
