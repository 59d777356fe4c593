"""One LSTM layer over packed tokens, in one or two directions.

On a CPU, `nn.LSTM` has a fused kernel for rectangles only, and a slow loop for the rest. Here:

- the inputs are projected before the loop, in one large product, and a shared row only once;
- a kernel runs the loop, and nothing else;
- the weights' gradients are large products after the loop.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.kernels.layout import Layout


def lstm_layer(
    kernel: ModuleType,
    layout: Layout,
    inputs: Tensor,
    weights: Sequence[Sequence[Tensor]],
    state: Sequence[Tensor] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the outputs `[tokens, directions * hidden]`, and the last `h` and `c`.

    `weights` has each direction's, as in `nn.LSTM.all_weights`. States are
    `[directions, sentences, hidden]`, with the longest sentence first.
    """
    if state is None:
        shape = len(weights), int(layout.batch_sizes[0]), weights[0][1].shape[1]
        state = [inputs.new_zeros(shape)] * 2
    flat = [weight for direction in weights for weight in direction]
    return Layer.apply(kernel, layout, torch.is_grad_enabled(), inputs, *state, *flat)


class Layer(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")  # autocast reaches the large products of both passes
    def forward(ctx: Any, kernel: ModuleType, layout: Layout, trains: bool, *given: Tensor) -> Any:
        inputs, h, c, *flat = given
        weights = _by_direction(flat, len(h))
        projected = [
            F.linear(inputs, w_input, biases[0] + biases[1] if biases else None).to(h.dtype)
            for w_input, _, *biases in weights
        ]
        w_hidden, keep = [each[1] for each in weights], trains and any(ctx.needs_input_grad)
        outputs, h, c, kept = kernel.forward(layout, projected, w_hidden, h, c, keep)
        ctx.kernel, ctx.count = kernel, len(given)
        ctx.save_for_backward(*layout, *given, *kept)
        return outputs, h, c

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, *d_results: Tensor) -> Any:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[3:]
        layout, given, kept = Layout(*saved[:3]), saved[3 : 3 + ctx.count], saved[3 + ctx.count :]
        if torch.is_grad_enabled():  # `create_graph`: the gradient is to have a gradient itself
            return None, None, None, *_stock_gradients(layout, given, needed, d_results)

        inputs, h, _, *flat = given
        weights = _by_direction(flat, len(h))
        d_projected, d_w_hidden, d_h, d_c = ctx.kernel.backward(
            layout, len(inputs), [each[1] for each in weights], kept, *d_results
        )
        d_inputs, d_weights = None, []
        for d_rows, d_w, (w_input, _, *biases) in zip(
            d_projected, d_w_hidden, weights, strict=True
        ):
            d_weights += [d_rows.T @ inputs, d_w]
            if biases:
                d_bias = d_rows.sum(0)
                d_weights += [d_bias, d_bias.clone()]  # or clipping would scale one tensor twice
            if needed[0]:
                d_inputs = d_rows @ w_input if d_inputs is None else d_inputs.addmm(d_rows, w_input)
        return None, None, None, d_inputs, d_h, d_c, *d_weights


def _by_direction(flat: Sequence[Tensor], directions: int) -> list[Sequence[Tensor]]:
    size = len(flat) // directions
    return [flat[first : first + size] for first in range(0, len(flat), size)]


def _stock_gradients(
    layout: Layout, given: Sequence[Tensor], needed: Sequence[bool], d_results: Sequence[Tensor]
) -> list[Tensor | None]:
    """Run the layer again as PyTorch does, and leave the rest to autograd."""
    given = [each.view_as(each) for each in given]  # a tensor given twice gets each share once
    inputs, h, c, *flat = given
    tokens = inputs if layout.reads is None else inputs[layout.reads]
    has_biases, is_bidirectional = len(flat) == 4 * len(h), len(h) == 2
    outputs, *state = torch.lstm(
        tokens, layout.batch_sizes, (h, c), flat, has_biases, 1, 0.0, True, is_bidirectional
    )
    if layout.writes is not None:
        outputs = outputs[layout.writes.argsort()]
    wanted = [each for each, is_needed in zip(given, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad([outputs, *state], wanted, d_results, create_graph=True))
    return [next(found) if is_needed else None for is_needed in needed]
