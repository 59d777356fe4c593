"""An `nn.Conv1d` that also takes a `PackedSequence`, and computes on no padding.

A convolution of width 3 is a sum of three linear layers: one on each token's left neighbour, one on
the token itself, and one on its right neighbour. So flat tokens need only the index of each
neighbour. A neighbour beyond the end of a sequence is a row of zeros.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.drop_in import DropIn
from padless.nn.packing import check_batch_sizes, packing_of, token_coordinates, with_data
from padless.nn.rectangles import map_equal_lengths


class Conv1d(DropIn, nn.Conv1d):
    """An `nn.Conv1d`, with its arguments and state dict, that also takes packed input.

    Given a `PackedSequence`, each sequence gets the result that it would get alone. The lengths
    must stay the same, so that needs `stride=1` and `padding="same"`, or the padding that equals
    it. Any other input goes to PyTorch's own `forward`.

    Args:
        in_channels: The size of each input vector.
        out_channels: The size of each output vector.
        kernel_size: How many tokens a window holds.
        stride: The step from one window to the next.
        padding: `"same"`, `"valid"`, or how many zeros to add at each end of a sequence.
        dilation: The distance between a window's tokens.
        groups: The number of groups of channels. Each group of outputs reads one group of inputs.
        bias: Whether to add a learned bias.
        padding_mode: What lies beyond a sequence's ends. On packed input, only `"zeros"` is fast.
        device: The device of the weights.
        dtype: The dtype of the weights.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> conv = padless.nn.Conv1d(4, 8, kernel_size=3, padding="same")
        >>> sentences = [torch.randn(2, 4), torch.randn(3, 4)]  # each [length, channels]
        >>> conv(pack_sequence(sentences, enforce_sorted=False)).data.shape  # 5 tokens
        torch.Size([5, 8])
    """

    def forward(self, input: Any) -> Any:
        """Run the convolution.

        Args:
            input: A `PackedSequence` whose data is `[tokens, in_channels]`, or a tensor
                `[batch, in_channels, steps]` as `nn.Conv1d` takes it.

        Returns:
            The outputs, laid out like `input`, with `out_channels` channels.

        Raises:
            ValueError: If the input is packed, and the settings would change its lengths.
        """
        if not isinstance(input, PackedSequence):
            return self._torch_forward(input)
        check_keeps_lengths(self)
        if is_plain_convolution(self):
            check_batch_sizes(input.batch_sizes, len(input.data))
            windows = _packed_windows(_offsets(self), input.batch_sizes.numpy())
            return with_data(input, _sum_over_windows(self, input.data, windows))
        packing = packing_of(input)
        convolve = partial(convolve_rectangle, super().forward)
        outputs = map_equal_lengths(convolve, input.data, packing.lengths, packing.position[0])
        return with_data(input, outputs)


def is_plain_convolution(conv: nn.Conv1d) -> bool:
    """Return True if it pads with zeros, and no subclass has changed how it convolves."""
    return conv.padding_mode == "zeros" and type(conv)._conv_forward is nn.Conv1d._conv_forward


def check_keeps_lengths(conv: nn.Conv1d) -> None:
    """Raise a ValueError unless the convolution gives one output for each input token."""
    if conv.stride != (1,):
        raise ValueError(
            f"a Conv1d with stride={conv.stride[0]} would shorten the sequences. Packed input "
            "and plan.run need stride=1."
        )
    span = conv.dilation[0] * (conv.kernel_size[0] - 1)  # from a window's first token to its last
    padding = conv.padding if isinstance(conv.padding, str) else conv.padding[0]
    if padding != "same" and (0 if padding == "valid" else padding) != span / 2:
        raise ValueError(
            f"a Conv1d with padding={padding!r} would change the sequences' lengths. Packed input "
            'and plan.run need padding="same".'
        )


def convolve_rectangle(conv: Callable[[Tensor], Tensor], rectangle: Tensor) -> Tensor:
    """Call a convolution, which wants the channels first, on `[sequences, steps, width]`."""
    return conv(rectangle.transpose(1, 2)).transpose(1, 2)


def convolve_tokens(conv: nn.Conv1d, tokens: Tensor, lengths: Tensor) -> Tensor:
    """Run a zero-padded convolution on `[tokens, in_channels]`, sequence after sequence."""
    return _sum_over_windows(conv, tokens, _windows(_offsets(conv), lengths.numpy()))


def _offsets(conv: nn.Conv1d) -> np.ndarray:
    """Return where a window's tokens are relative to its centre, such as `[-1, 0, 1]`."""
    offsets = conv.dilation[0] * np.arange(conv.kernel_size[0])
    return offsets - offsets[-1] // 2  # As in PyTorch, an even window reaches further to the right.


def _windows(offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the index of each token's neighbours, `[kernel_size, tokens]`, in token order.

    Beyond the ends of a sequence, the index is the number of tokens.
    """
    _, (tokens_before, tokens_after) = token_coordinates(lengths)
    offsets, num_tokens = offsets[:, None], len(tokens_before)
    is_inside = (-offsets <= tokens_before) & (offsets <= tokens_after)
    return np.where(is_inside, np.arange(num_tokens) + offsets, num_tokens)


def _packed_windows(offsets: np.ndarray, batch_sizes: np.ndarray) -> np.ndarray:
    """Return what `_windows` does, but in packed order, so that the tokens needn't be reordered."""
    # A sequence has the same row in every step, so a neighbour is that row of another step.
    step, (row, _) = token_coordinates(batch_sizes)
    wanted_step = step + offsets[:, None]
    other_step = wanted_step.clip(0, len(batch_sizes) - 1)
    is_inside = (other_step == wanted_step) & (row < batch_sizes[other_step])
    step_starts = batch_sizes.cumsum() - batch_sizes
    return np.where(is_inside, step_starts[other_step] + row, len(step))


def _sum_over_windows(conv: nn.Conv1d, tokens: Tensor, windows: np.ndarray) -> Tensor:
    """Return `[tokens, out_channels]`: the bias, plus each neighbour times its weights."""
    if tokens.shape[1:] != (conv.in_channels,):
        raise ValueError(
            f"packed data must be [tokens, {conv.in_channels}], with a token's channels last, "
            f"not {list(tokens.shape)}"
        )
    with_zero_row = F.pad(tokens, (0, 0, 0, 1))
    all_rows = torch.from_numpy(windows).to(tokens.device, non_blocking=True)
    weights = conv.weight.permute(2, 0, 1).contiguous()  # [kernel_size, out, in / groups]
    # Taking one neighbour at a time needs less memory than gathering whole windows.
    outputs: Any = conv.bias
    for offset, rows, weight in zip(_offsets(conv), all_rows, weights, strict=True):
        neighbours = tokens if offset == 0 else with_zero_row.index_select(0, rows)
        outputs = _add_linear(outputs, neighbours, weight, conv.groups)
    # Autocast converts matrix products, but not the sums and products of a grouped convolution.
    device = tokens.device.type
    is_autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    if is_autocast and outputs.dtype == torch.float32:
        return outputs.to(torch.get_autocast_dtype(device))
    return outputs


def _add_linear(total: Tensor | None, inputs: Tensor, weight: Tensor, groups: int) -> Tensor:
    """Return `total + inputs @ weight.T`, where each group of outputs reads its group of inputs."""
    if groups == 1:
        return F.linear(inputs, weight, total)
    inputs = inputs.unflatten(1, (groups, -1))  # [tokens, groups, in / groups]
    weight = weight.unflatten(0, (groups, -1))  # [groups, out / groups, in / groups]
    if weight.shape[2] == 1:  # A depthwise convolution has nothing to sum within a group.
        product = (inputs * weight.squeeze(2)).flatten(1)
    else:
        product = torch.einsum("tgi,goi->tgo", inputs, weight).flatten(1)
    return product if total is None else total + product
