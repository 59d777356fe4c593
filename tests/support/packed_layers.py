"""Helpers that compare a layer on a whole batch with PyTorch's on one sequence at a time."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import padless


def encoder_pair(width, heads, num_layers=2, final_norm=False, **options):
    """Return padless's and PyTorch's `TransformerEncoder`, with the same random weights."""
    torch.manual_seed(0)
    options = {"dim_feedforward": 6, "dropout": 0.0, "batch_first": True} | options
    layer = nn.TransformerEncoderLayer(width, heads, **options)
    ours, reference = (
        module.TransformerEncoder(
            layer, num_layers, nn.LayerNorm(width) if final_norm else None, False
        )
        for module in (padless.nn, nn)
    )
    for weight in ours.parameters():  # The layers start as copies, and some biases as zeros.
        weight.data += 0.1 * torch.randn_like(weight)
    reference.load_state_dict(ours.state_dict())
    return ours, reference


def run_alone(layer, sequence, is_causal=False):
    """Run the `forward` of PyTorch's own class on one sequence, `[length, width]`."""
    if isinstance(layer, nn.Conv1d):
        return nn.Conv1d.forward(layer, sequence.T).T
    if isinstance(layer, nn.RNNBase):
        return getattr(nn, layer.mode).forward(layer, sequence)[0]
    is_later = torch.ones(len(sequence), len(sequence), dtype=torch.bool).triu(1)
    return nn.TransformerEncoder.forward(layer, sequence, is_later if is_causal else None)


def assert_same_values_and_gradients(actual, expected, leaves, tolerance=3e-5):
    """Backpropagate one random gradient from both. The tolerance scales with the largest value."""
    gradient = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).to(expected)
    found, wanted = (
        [outputs, *torch.autograd.grad(outputs, leaves, gradient, retain_graph=True)]
        for outputs in (actual, expected)
    )
    for ours, reference in zip(found, wanted, strict=True):
        size = max(1, float(reference.detach().abs().max()))
        torch.testing.assert_close(ours, reference, atol=tolerance * size, rtol=0)


def assert_matches_one_at_a_time(layer, lengths, width, **options):
    """Check a layer's packed outputs, and the gradients of its inputs and all its weights."""
    like = next(layer.parameters())
    sequences = [torch.randn(length, width).to(like).requires_grad_() for length in lengths]
    packed = layer(pack_sequence(sequences, enforce_sorted=False), **options)
    expected = torch.cat([run_alone(layer, sequence, **options) for sequence in sequences])
    leaves = [*sequences, *layer.parameters()]
    assert_same_values_and_gradients(torch.cat(unpack_sequence(packed)), expected, leaves)
