"""Running PyTorch's RNNs on padded tensors, so that the padding affects no real token.

The two directions run separately, and the backward one gets each sentence reversed. Both then reach
the padding after the real tokens, and the outputs for the padding are dropped.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from padless.nn.rectangles import to_steps_first


def masked_rnn(
    rnn: nn.RNNBase, tokens: Tensor, slots: Tensor, steps: int, sentences: int
) -> Tensor:
    """Turn `[tokens, input_size]` into `[tokens, directions * hidden_size]`.

    `slots` is `[2, tokens]`: each token's index in a flattened `[steps, sentences]` tensor, first
    for the sentences in reading order and then for each sentence reversed.
    """
    weights = rnn.all_weights  # one list for each direction of each layer
    directions = 2 if rnn.bidirectional else 1
    for first in range(0, len(weights), directions):
        if first > 0:  # As in PyTorch, dropout applies only between layers.
            tokens = F.dropout(tokens, rnn.dropout, rnn.training)
        outputs = []
        for direction in range(directions):
            padded = to_steps_first(tokens, slots[direction], steps, sentences)
            all_outputs = _run_one_direction(rnn, weights[first + direction], padded)
            outputs.append(all_outputs.index_select(0, slots[direction]))
        tokens = torch.cat(outputs, dim=1)
    return tokens


def _run_one_direction(rnn: nn.RNNBase, weights: Sequence[Tensor], padded: Tensor) -> Tensor:
    """Run one direction's weights over `padded`, and return `[steps * sentences, hidden_size]`."""
    if not padded.is_cpu:
        weights = _in_one_buffer(weights)
    h_0 = padded.new_zeros(1, padded.shape[1], rnn.proj_size or rnn.hidden_size)
    c_0 = padded.new_zeros(1, padded.shape[1], rnn.hidden_size)
    rnn_function = getattr(torch, rnn.mode.lower())  # torch.lstm for nn.LSTM, torch.gru for nn.GRU
    outputs, *_ = rnn_function(
        padded,
        (h_0, c_0) if rnn.mode == "LSTM" else h_0,
        weights,
        has_biases=rnn.bias,
        num_layers=1,
        dropout=0.0,
        train=rnn.training,
        bidirectional=False,
        batch_first=False,
    )
    return outputs.flatten(0, 1)


def _in_one_buffer(weights: Sequence[Tensor]) -> list[Tensor]:
    """Copy the weights into one contiguous buffer, and return views of that buffer.

    cuDNN needs this layout. Without it, PyTorch makes the copy itself and warns on every call.
    """
    buffer = torch.cat([weight.flatten() for weight in weights])
    parts = buffer.split([weight.numel() for weight in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
