"""An `nn.TransformerEncoder` that also takes a `PackedSequence`, and computes on no padding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.drop_in import DropIn
from padless.nn.dropout import dropout
from padless.nn.kernels.dispatch import is_being_traced, is_unmodified
from padless.nn.packing import packing_of, with_data
from padless.nn.rectangles import map_equal_lengths
from padless.nn.self_attention import self_attention


class TransformerEncoder(DropIn, nn.TransformerEncoder):
    """An `nn.TransformerEncoder`, with its arguments and state dict, that also takes packed input.

    Given a `PackedSequence`, each sequence gets the result that it would get alone. The linear
    layers and norms see real tokens only. Any other input goes to PyTorch's own `forward`.

    Args:
        encoder_layer: An `nn.TransformerEncoderLayer`. Packed input ignores its `batch_first`.
        num_layers: How many copies of that layer to stack.
        norm: A final norm, such as `nn.LayerNorm`, or None.
        enable_nested_tensor: For padded input only: see `torch.nn.TransformerEncoder`.
        mask_check: For padded input only, likewise.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> layer = torch.nn.TransformerEncoderLayer(8, nhead=2, batch_first=True)
        >>> encoder = padless.nn.TransformerEncoder(layer, num_layers=2)
        >>> sentences = [torch.randn(2, 8), torch.randn(3, 8)]
        >>> encoder(pack_sequence(sentences, enforce_sorted=False)).data.shape  # 5 tokens
        torch.Size([5, 8])
    """

    def forward(
        self,
        src: Any,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        """Run the layers.

        Args:
            src: A `PackedSequence` whose data is `[tokens, d_model]`, or a padded tensor as
                `nn.TransformerEncoder` takes it.
            mask: Which tokens may not attend to which, `[steps, steps]`. Packed input takes none,
                except that `is_causal=True` may come with its causal mask, as PyTorch has it.
            src_key_padding_mask: `[batch, steps]`, True at padding. Packed input takes none.
            is_causal: Whether a token sees only itself and the tokens before it. Packed input needs
                no `mask` for this.

        Returns:
            The outputs, laid out like `src`.

        Raises:
            ValueError: If packed input comes with a mask that it can't use.
        """
        if not isinstance(src, PackedSequence):
            return self._torch_forward(src, mask, src_key_padding_mask, is_causal)
        if src_key_padding_mask is not None:
            raise ValueError("a PackedSequence has no padding, so leave out src_key_padding_mask")
        if mask is not None and not (is_causal and _is_causal_mask(mask)):
            raise ValueError(
                "packed input takes no mask. For causal attention, pass is_causal=True alone. For "
                "any other mask, pass a padded tensor."
            )
        packing = packing_of(src)
        rows = packing.position[0]  # Attention finds each sequence's tokens by these indices.
        return with_data(src, encode_tokens(self, src.data, packing.lengths, bool(is_causal), rows))


def _is_causal_mask(mask: Tensor) -> bool:
    """Return True if the mask hides exactly the later tokens, with True or with minus infinity."""
    hidden = True if mask.dtype == torch.bool else -torch.inf
    return mask.equal(torch.full_like(mask, hidden).triu(diagonal=1))


def encode_tokens(
    encoder: nn.TransformerEncoder,
    tokens: Tensor,
    lengths: Tensor,
    is_causal: bool,
    rows: Tensor | None = None,
) -> Tensor:
    """Run an encoder's layers on `[tokens, d_model]`. `self_attention` explains the arguments."""
    if not all(map(_is_standard, encoder.layers)):
        forward = partial(nn.TransformerEncoder.forward, encoder)
        encode = partial(encode_rectangle, encoder, forward=forward, is_causal=is_causal)
        return map_equal_lengths(encode, tokens, lengths, rows)
    width = encoder.layers[0].self_attn.embed_dim
    if tokens.shape[1:] != (width,):
        raise ValueError(f"packed data must be [tokens, {width}], not {list(tokens.shape)}")
    attend = partial(self_attention, lengths=lengths, is_causal=is_causal, rows=rows)
    for layer in encoder.layers:
        if layer.norm_first:
            tokens = tokens + _attention_block(layer, layer.norm1(tokens), attend)
            tokens = tokens + _feed_forward_block(layer, layer.norm2(tokens))
        else:
            tokens = layer.norm1(tokens + _attention_block(layer, tokens, attend))
            tokens = layer.norm2(tokens + _feed_forward_block(layer, tokens))
    return tokens if encoder.norm is None else encoder.norm(tokens)


def _is_standard(layer: Any) -> bool:
    """Return True if the layer computes what `encode_tokens` does, so that it needn't be called."""
    if not is_unmodified(layer, nn.TransformerEncoderLayer):
        return False
    attention = layer.self_attn
    return (
        is_unmodified(attention, nn.MultiheadAttention)
        and attention.bias_k is None
        and not attention.add_zero_attn
    )


def _attention_block(layer: Any, tokens: Tensor, attend: Callable[..., Tensor]) -> Tensor:
    attention = layer.self_attn
    qkv = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
    qkv = qkv.unflatten(1, (3, attention.num_heads, attention.head_dim))
    outputs = attend(qkv, dropout=attention.dropout if attention.training else 0.0)
    outputs = F.linear(outputs, attention.out_proj.weight, attention.out_proj.bias)
    return _apply_dropout(layer.dropout1, outputs)


def _feed_forward_block(layer: Any, tokens: Tensor) -> Tensor:
    hidden = _apply_dropout(layer.dropout, layer.activation(layer.linear1(tokens)))
    return _apply_dropout(layer.dropout2, layer.linear2(hidden))


def _apply_dropout(module: Any, values: Tensor) -> Tensor:
    """Do what a dropout module does, but with this package's cheaper random mask if possible."""
    if is_unmodified(module, nn.Dropout) and not is_being_traced():
        return dropout(values, module.p, module.training)
    return module(values)


def encode_rectangle(
    encoder: Any,
    rectangle: Tensor,
    is_causal: bool,
    is_padding: Tensor | None = None,
    forward: Callable[..., Tensor] | None = None,
) -> Tensor:
    """Run PyTorch's own layers on `[sequences, steps, d_model]`, whatever their `batch_first`.

    `is_padding` is the key mask, `[sequences, steps]`. `forward` is called in place of `encoder`.
    """
    masks: dict[str, Any] = {} if is_padding is None else {"src_key_padding_mask": is_padding}
    if is_causal:
        steps = rectangle.shape[1]
        is_later = rectangle.new_ones(steps, steps, dtype=torch.bool).triu(diagonal=1)
        masks |= {"mask": is_later, "is_causal": True}
    batch_dim = 0 if encoder.layers[0].self_attn.batch_first else 1
    return (forward or encoder)(rectangle.transpose(0, batch_dim), **masks).transpose(0, batch_dim)
