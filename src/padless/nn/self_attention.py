"""Self-attention within each sequence of a batch that has no padding.

This is the only step of a transformer in which a token reads other tokens, and so the only step
that needs to know where a sequence ends.
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.kernels import attention as c_kernel
from padless.nn.rectangles import (
    map_equal_lengths,
    map_reordered,
    real_token_mask,
    to_padded,
    to_tokens,
)


def self_attention(
    qkv: Tensor, lengths: Tensor, dropout: float, is_causal: bool, rows: Tensor | None = None
) -> Tensor:
    """Let each token attend to the tokens of its own sequence.

    Args:
        qkv: `[tokens, 3, heads, head_size]`: the queries, keys and values.
        lengths: `[sequences]`, on the CPU.
        dropout: The dropout rate on the attention probabilities.
        is_causal: Whether a token sees only itself and the tokens before it.
        rows: `[tokens]`, on the CPU: the rows of `qkv` that hold the first sequence's tokens, then
            those of the second, and so on. The default is that `qkv` already has this order.

    Returns:
        `[tokens, heads * head_size]`, in the order of `qkv`.
    """
    # Under autocast, the linear layers run in bf16, but the C kernel stays in fp32.
    is_lowered = qkv.is_cpu and qkv.dtype.itemsize < 4 and torch.is_autocast_enabled("cpu")
    kernel_inputs = qkv.float() if is_lowered else qkv
    if c_kernel.can_attend(kernel_inputs, dropout):
        return c_kernel.attend(kernel_inputs, lengths, rows, dropout, is_causal)
    if uses_rectangle(qkv, lengths):
        attend = partial(attend_on_rectangle, lengths=lengths, dropout=dropout, is_causal=is_causal)
        return map_reordered(attend, qkv, rows)
    attend = partial(_attend, dropout=dropout, is_causal=is_causal)
    return map_equal_lengths(attend, qkv, lengths, rows)


def uses_rectangle(tokens: Tensor, lengths: Tensor) -> bool:
    """Return True if attention is computed on a padded tensor.

    That is so on a GPU, where starting a kernel for each length would cost more than the padding.
    """
    return not tokens.is_cpu and len(set(lengths.tolist())) > 1


def attend_on_rectangle(qkv: Tensor, lengths: Tensor, dropout: float, is_causal: bool) -> Tensor:
    """Compute `self_attention` in one call, by padding the sequences and masking the padding."""
    is_real = real_token_mask(lengths, int(lengths.max()))
    # Causal attention needs no mask, because the padding comes after every real token.
    key_mask = None if is_causal else is_real[:, None, None, :].to(qkv.device, non_blocking=True)
    return to_tokens(_attend(to_padded(qkv, is_real), dropout, is_causal, key_mask), is_real)


def _attend(qkv: Tensor, dropout: float, is_causal: bool, key_mask: Tensor | None = None) -> Tensor:
    """Turn `[sequences, steps, 3, heads, head_size]` into `[sequences, steps, width]`."""
    queries, keys, values = qkv.permute(2, 0, 3, 1, 4)  # each [sequences, heads, steps, head_size]
    outputs = F.scaled_dot_product_attention(queries, keys, values, key_mask, dropout, is_causal)
    return outputs.transpose(1, 2).flatten(2)
