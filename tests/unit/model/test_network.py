"""The tagger's `Network` under each strategy, on other devices and in mixed precision."""

from dataclasses import fields, is_dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from taggers import collate_for, sample, sentences_of
from torch import nn

from padless import Sentence
from padless.model.embedder import Embedder
from padless.model.encoder import BiGRU, BiLSTM
from padless.model.heads import CRF, Softmax
from padless.model.network import Network
from padless.strategies import Mask, Pack, Pad

# With these strategies, a sentence's result doesn't depend on the rest of its batch.
EXACT_STRATEGIES = [Mask(), Mask(length=45), Pack(), Pack("torch")]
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
    """Return a multi-layer `nn.LSTM` or `nn.GRU` that shares the encoder's parameters."""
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
def test_mask_and_pack_match_one_sentence_at_a_time(examples, layers, head, encoder):
    collate, vocabulary = collate_for(examples, Pack())
    network = network_for(vocabulary, layers, head, encoder)  # float32, so padless's kernels run
    rnn, outputs, loss = as_one_module(network.encoder), [], 0
    for number in range(len(examples)):
        alone = collate([number])
        outputs.append(network.head(rnn(network.embedder(alone.words)[alone.rows])[0]))
        loss = loss + network.head.loss(outputs[-1], alone.tags, alone.plan.packing)
    expected = gradients(loss, network)

    for strategy in EXACT_STRATEGIES:
        batch = collate_for(examples, strategy)[0](range(len(examples)))
        torch.testing.assert_close(network(batch), torch.cat(outputs))
        torch.testing.assert_close(network.loss(batch), loss)
        found = gradients(network.loss(batch), network)
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("strategy", EXACT_STRATEGIES)
def test_gradients_accumulate_over_backward_passes(strategy):
    collate, vocabulary = collate_for(sample("val"), strategy)
    network, batch = network_for(vocabulary, 2, CRF), collate([0, 1])
    expected = gradients(2 * network.loss(batch), network)
    for _ in range(2):
        network.loss(batch).backward()
    torch.testing.assert_close(
        [weight.grad.to_dense() for weight in network.parameters()], expected
    )


def test_pad_changes_the_logits_of_all_but_the_longest_sentence():
    short, long = Sentence(["a", "b"], ["N", "V"]), Sentence(["a"] * 5, ["N"] * 5)
    padded, vocabulary = collate_for([short, long], Pad())
    network = network_for(vocabulary)
    exact, inexact = network(collate_for([short, long], Pack())[0]([0, 1])), network(padded([0, 1]))
    assert (exact[:2] - inexact[:2]).abs().max() > 1e-3
    torch.testing.assert_close(exact[2:], inexact[2:])


def test_a_very_long_token_adds_no_padding_to_the_character_cnn():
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


def tensors(container):
    for field in fields(container):
        value = getattr(container, field.name)
        if is_dataclass(value):
            yield from tensors(value)
        elif isinstance(value, torch.Tensor):
            yield field.name, value


@pytest.mark.parametrize("head", [Softmax, CRF])
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
def test_only_lengths_and_sentence_ids_stay_on_the_cpu_and_a_step_reads_no_device_value(
    strategy, head
):
    few_steps = sentences_of("Oslo/B-LOC wins/O", "No/O", "New/B-LOC York/I-LOC wins/O")
    collate, vocabulary = collate_for(few_steps, strategy)
    batch = collate(range(3)).to("meta")
    on_cpu = [name for name, t in tensors(batch) if t.is_cpu]
    assert on_cpu == ["lengths", "batch_sizes", "sentence_ids"]
    # A meta tensor has no values, so any read that would synchronize a GPU fails here.
    network = network_for(vocabulary, 2, head).to("meta").train()
    network.loss(batch).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())
    assert network.predict(batch).shape == (batch.num_tokens,)


@pytest.mark.parametrize("indices", [range(5), [0, 0]], ids=["ragged", "one length"])
@pytest.mark.parametrize("strategy", [Pad(), *EXACT_STRATEGIES[::2], Pack("torch")])
def test_bf16_autocast_is_close_and_keeps_the_crf_in_fp32(strategy, indices):
    collate, vocabulary = collate_for([s for s in sample("val") if len(s.tokens) > 6], strategy)
    network, batch = network_for(vocabulary, 2, CRF), collate(indices)
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.loss(batch)
    assert loss.dtype == torch.float32
    torch.testing.assert_close(loss, network.loss(batch), rtol=0.02, atol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(loss, network))


@pytest.mark.gpu
@pytest.mark.parametrize("head", [Softmax, CRF])
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
@pytest.mark.filterwarnings("error:RNN module weights")
def test_loss_and_gradients_on_a_gpu_match_the_cpu(strategy, head):
    collate, vocabulary = collate_for(sample("val"), strategy)
    network, batch, results = network_for(vocabulary, 2, head), collate(range(20)), []
    network.encoder.layers.train()  # cuDNN differentiates in training mode only
    for device in ("cpu", "cuda"):
        loss = network.to(device).loss(batch.pin_memory().to(device))
        results.append([loss, *gradients(loss, network)])
    torch.testing.assert_close(*results, check_device=False, atol=1e-2, rtol=1e-2)
