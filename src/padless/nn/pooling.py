"""Per-sequence summaries and per-token positions of a `PackedSequence`, without unpacking it."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from padless.nn.packing import with_data

MODES = ("mean", "max", "sum", "last")


def pool(packed: PackedSequence, mode: Literal["mean", "max", "sum", "last"]) -> Tensor:
    """Reduce each sequence to one vector, as a sentence classifier does.

    Args:
        packed: A `PackedSequence` whose data is `[tokens, width]`, or any `[tokens, ...]`.
        mode: The `"mean"`, `"max"` or `"sum"` over a sequence's tokens, or its `"last"` token.
            For a bidirectional RNN, `h_n` is better than `"last"`: at the last token, the backward
            direction has read only that token.

    Returns:
        `[sequences, width]`, in the order in which the sequences were given before packing. That
        is also the order of an RNN's `h_n`, and of the labels from `bucketed_loader`.

    Raises:
        TypeError: If `packed` isn't a `PackedSequence`.
        ValueError: If `mode` is none of the four.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> sentences = [torch.tensor([[1.0], [3.0]]), torch.tensor([[4.0], [5.0], [9.0]])]
        >>> padless.nn.pool(pack_sequence(sentences, enforce_sorted=False), "mean").tolist()
        [[2.0], [6.0]]
    """
    _check_is_packed("pool", packed)
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    tokens, batch_sizes = packed.data, packed.batch_sizes
    # Each step holds the sequences from the longest on, so a token's row in its step says which
    # sequence it belongs to.
    step_starts = batch_sizes.cumsum(0) - batch_sizes
    sequence = torch.arange(len(tokens), device="cpu") - step_starts.repeat_interleave(batch_sizes)
    lengths = sequence.bincount()
    if mode == "last":
        last = step_starts[lengths - 1] + torch.arange(len(lengths), device="cpu")
        pooled = tokens.index_select(0, last.to(tokens.device))
    else:
        pooled = _reduce(tokens, sequence.to(tokens.device), lengths, mode)
    if packed.unsorted_indices is None:
        return pooled
    return pooled.index_select(0, packed.unsorted_indices)


def _reduce(tokens: Tensor, sequence: Tensor, lengths: Tensor, mode: str) -> Tensor:
    """Return the mean, max or sum of the tokens of each sequence. `sequence` is `[tokens]`."""
    shape = len(lengths), *tokens.shape[1:]
    as_column = -1, *[1] * (tokens.dim() - 1)
    if mode == "max":
        # PyTorch shares the gradient among all values that equal the maximum, and counts even the
        # initial value. So that must not be a value, such as zero, that the tokens can have.
        initial = tokens.new_full(shape, -torch.inf if tokens.is_floating_point() else 0)
        index = sequence.view(as_column).expand_as(tokens)
        return initial.scatter_reduce(0, index, tokens, "amax", include_self=False)
    # Add in a wide dtype, as `torch.sum` does. A running sum in bf16 would soon stop growing.
    is_float = tokens.is_floating_point()
    wide = tokens.to(torch.promote_types(tokens.dtype, torch.float32 if is_float else torch.long))
    pooled = wide.new_zeros(shape).index_add(0, sequence, wide)
    if mode == "mean":
        pooled = pooled / lengths.to(tokens.device).view(as_column)
    return pooled.to(tokens.dtype) if is_float else pooled


def positions(packed: PackedSequence) -> PackedSequence:
    """Number the tokens of each sequence from 0, as a position embedding needs.

    Args:
        packed: Any `PackedSequence`. Only its lengths and its device matter.

    Returns:
        A `PackedSequence` of the same sequences, whose data is `[tokens]`: each token's position.

    Raises:
        TypeError: If `packed` isn't a `PackedSequence`.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence, unpack_sequence
        >>> packed = pack_sequence([torch.randn(2, 4), torch.randn(3, 4)], enforce_sorted=False)
        >>> unpack_sequence(padless.nn.positions(packed))
        [tensor([0, 1]), tensor([0, 1, 2])]
    """
    _check_is_packed("positions", packed)
    steps = torch.repeat_interleave(packed.batch_sizes)  # [2, 2, 1] gives [0, 0, 1, 1, 2].
    return with_data(packed, steps.to(packed.data.device))


def _check_is_packed(function: str, value: object) -> None:
    if not isinstance(value, PackedSequence):
        raise TypeError(
            f"{function} takes a PackedSequence, not a {type(value).__name__}. Pass the whole "
            "PackedSequence, and neither its `data` nor an RNN's (outputs, state)."
        )
