"""Giving flat tokens to a layer that needs a rectangle, `[sequences, steps, ...]`.

There are two ways: pad all sequences to one length, or call the layer once for each length. Flat
tokens are `[tokens, ...]`, sequence after sequence. Lengths and masks stay on the CPU, so that a
GPU is never waited for.
"""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]


def real_token_mask(lengths: Tensor, steps: int) -> Tensor:
    """Return a `[sequences, steps]` mask that is True at real tokens, and False at padding."""
    return torch.arange(steps, device="cpu") < lengths.unsqueeze(1)


def to_padded(tokens: Tensor, is_real: Tensor) -> Tensor:
    """Turn `[tokens, ...]` into `[sequences, steps, ...]`, with zeros where `is_real` is False."""
    padded = tokens.new_zeros(is_real.numel(), *tokens.shape[1:])
    padded.index_copy_(0, _true_indices(is_real, tokens.device), tokens)
    return padded.unflatten(0, is_real.shape)


def to_tokens(padded: Tensor, is_real: Tensor) -> Tensor:
    """Turn `[sequences, steps, ...]` into `[tokens, ...]`. This undoes `to_padded`."""
    return padded.flatten(0, 1).index_select(0, _true_indices(is_real, padded.device))


def to_steps_first(tokens: Tensor, slots: Tensor, steps: int, sequences: int) -> Tensor:
    """Turn `[tokens, width]` into a zero-padded `[steps, sequences, width]`, as an RNN takes it.

    `slots[i]` is the index of token `i` in the flattened `[steps, sequences]`.
    """
    padded = tokens.new_zeros(steps * sequences, tokens.shape[1])
    return padded.index_copy_(0, slots, tokens).unflatten(0, (steps, sequences))


def _true_indices(mask: Tensor, device: torch.device) -> Tensor:
    return mask.flatten().nonzero().squeeze(1).to(device, non_blocking=True)


def map_equal_lengths(
    function: Function, tokens: Tensor, lengths: Tensor, rows: Tensor | None = None
) -> Tensor:
    """Call `function` on each group of sequences of one length, which needs no padding.

    `function` takes and returns `[sequences, length, ...]`. If given, `tokens[rows]` is sequence
    after sequence, and `tokens` needn't be. The result is in the order of `tokens`.
    """
    sizes = lengths.tolist()
    groups = sorted(Counter(filter(None, sizes)).items(), reverse=True)  # (length, sequences)
    if sizes != sorted(sizes, reverse=True):
        # Sort the tokens by their sequence's length, so that each group is one slice.
        by_length = lengths.repeat_interleave(lengths).argsort(descending=True, stable=True)
        rows = by_length if rows is None else rows[by_length]

    def on_each_group(sorted_tokens: Tensor) -> Tensor:
        slices = sorted_tokens.split([length * sequences for length, sequences in groups])
        outputs = [
            function(group.unflatten(0, (sequences, length))).flatten(0, 1)
            for group, (length, sequences) in zip(slices, groups, strict=True)
        ]
        return torch.cat(outputs)

    return map_reordered(on_each_group, tokens, rows)


def map_reordered(function: Function, tokens: Tensor, rows: Tensor | None) -> Tensor:
    """Call `function` on `tokens[rows]`, and put its result back in the order of `tokens`."""
    if rows is None:
        return function(tokens)
    there, back = (index.to(tokens.device, non_blocking=True) for index in (rows, rows.argsort()))
    return function(tokens.index_select(0, there)).index_select(0, back)
