"""The layers that `layer.py` times. The first of each kind is padless's, on packed input.

A contestant takes a batch's sequences, lays them out, and returns the forward pass to be timed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import padless

Forward = Callable[[], Tensor]
Contestant = Callable[[list[Tensor]], Forward]


def packed(layer: nn.Module, sequences: list[Tensor]) -> Forward:
    inputs = pack_sequence(sequences, enforce_sorted=False)
    inputs.data.requires_grad_()
    layer.zero_grad()
    if isinstance(layer, nn.RNNBase):
        return lambda: layer(inputs)[0].data
    return lambda: layer(inputs).data


def rnns(kind: str, width: int, hidden: int) -> dict[str, Contestant]:
    """One bidirectional layer. `kind` is "LSTM" or "GRU"."""

    def make(module: Any) -> nn.Module:
        return getattr(module, kind)(width, hidden, bidirectional=True)

    def padded(layer: nn.Module, sequences: list[Tensor]) -> Forward:
        inputs = pad_sequence(sequences).requires_grad_()
        layer.zero_grad()
        return lambda: layer(inputs)[0]

    return {
        "ours": partial(packed, make(padless.nn)),
        "packed": partial(packed, make(nn)),
        "padded": partial(padded, make(nn)),
    }


def convolutions(width: int, kernel_size: int) -> dict[str, Contestant]:
    """One convolution. PyTorch's gets a tensor that already has its channels first."""
    ours, theirs = (m.Conv1d(width, width, kernel_size, padding="same") for m in (padless.nn, nn))

    def padded(sequences: list[Tensor]) -> Forward:
        inputs = pad_sequence(sequences, batch_first=True).mT.contiguous().requires_grad_()
        theirs.zero_grad()
        return lambda: theirs(inputs)

    return {"ours": partial(packed, ours), "padded": padded}


def transformer(module: Any, width: int, dropout: float = 0, batch_first: bool = True) -> nn.Module:
    """Two pre-norm layers with 4 heads, and a feed-forward network four times as wide."""
    layer = nn.TransformerEncoderLayer(
        width, 4, 4 * width, dropout, batch_first=batch_first, norm_first=True
    )
    return module.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def attention(width: int, dropout: float = 0.0) -> dict[str, Contestant]:
    make = partial(transformer, width=width, dropout=dropout)
    return {
        "ours": partial(packed, make(padless.nn, batch_first=True)),
        "padded": partial(padded_and_masked, make(nn, batch_first=True)),
        "padded, steps first": partial(padded_and_masked, make(nn, batch_first=False)),
        "jagged": partial(jagged, make(nn, batch_first=True)),
    }


def padded_and_masked(encoder: Any, sequences: list[Tensor]) -> Forward:
    inputs = pad_sequence(sequences, encoder.layers[0].self_attn.batch_first).requires_grad_()
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    is_padding = torch.arange(lengths.max()) >= lengths.unsqueeze(1)
    encoder.zero_grad()
    return lambda: encoder(inputs, src_key_padding_mask=is_padding)


def jagged(encoder: Any, sequences: list[Tensor]) -> Forward:
    """Jagged nested tensors for attention, and flat tokens for the rest, as that is faster."""
    inputs = torch.cat(sequences).requires_grad_()
    lengths = [len(sequence) for sequence in sequences]
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    encoder.zero_grad()

    def nested(values: Tensor) -> Tensor:
        return torch.nested.nested_tensor_from_jagged(
            values.contiguous(), offsets, min_seqlen=min(lengths), max_seqlen=max(lengths)
        ).transpose(1, 2)

    def forward() -> Tensor:
        tokens = inputs
        for layer in encoder.layers:
            heads = layer.self_attn
            qkv = F.linear(layer.norm1(tokens), heads.in_proj_weight, heads.in_proj_bias)
            parts = qkv.unflatten(1, (3, heads.num_heads, -1)).unbind(1)
            mixed = F.scaled_dot_product_attention(*map(nested, parts), dropout_p=heads.dropout)
            mixed = mixed.transpose(1, 2).values().flatten(1)
            tokens = tokens + layer.dropout1(heads.out_proj(mixed))
            hidden = layer.dropout(layer.activation(layer.linear1(layer.norm2(tokens))))
            tokens = tokens + layer.dropout2(layer.linear2(hidden))
        return tokens

    return forward
