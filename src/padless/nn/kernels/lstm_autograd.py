"""One LSTM layer over packed tokens, in one or two directions.

On a CPU, `nn.LSTM` has a fused kernel for rectangles only, and a slow loop for the rest. Here:

- the inputs are projected before the loop, in one large product, and a shared row only once;
- a kernel runs the loop, and nothing else;
- the weights' gradients are large products after the loop.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padless.nn.kernels.dispatch import are_cpu_float32
from padless.nn.kernels.layout import Layout


def lstm_layer(
    kernel: ModuleType,
    layout: Layout,
    inputs: Tensor,
    weights: Sequence[Sequence[Tensor]],
    state: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the outputs `[tokens, directions * hidden]`, and the last `h` and `c`.

    `weights` has each direction's, as in `nn.LSTM.all_weights`. States are
    `[directions, sentences, hidden]`, the longest sentence first. The first state defaults to 0.
    """
    kinds = [weight for kind in zip(*weights, strict=True) for weight in kind]
    setting = LayerOptions(kernel, len(weights), bool(state), torch.is_grad_enabled())
    return LSTMLayerFunction.apply(setting, layout, inputs, *state, *kinds)


class LayerOptions(NamedTuple):
    kernel: ModuleType
    directions: int
    has_state: bool
    trains: bool

    def sort(self, given: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor], list[Any]]:
        """Autograd takes one flat list. This is its inputs, state and each kind of weight."""
        first, size = 3 if self.has_state else 1, self.directions
        kinds = [given[at : at + size] for at in range(first, len(given), size)]
        return given[0], given[1:first], kinds


class LSTMLayerFunction(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")  # autocast reaches the large products of both passes
    def forward(ctx: Any, setting: LayerOptions, layout: Layout, *given: Tensor) -> Any:
        inputs, state, (w_inputs, w_hiddens, *biases) = setting.sort(given)
        w_input = torch.stack(w_inputs)  # [directions, 4 * hidden, input]
        projected = inputs.expand(len(w_input), -1, -1).bmm(w_input.mT).to(w_input.dtype)
        bias = sum(map(torch.stack, biases), w_input.new_zeros(w_input.shape[:2]))
        keep = setting.trains and any(ctx.needs_input_grad)
        *results, kept = setting.kernel.forward(layout, projected, w_hiddens, bias, state, keep)
        ctx.setting, ctx.count = setting, len(given)
        ctx.save_for_backward(*layout, *given, w_input, *kept)
        return tuple(results)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, *d_results: Tensor) -> Any:
        setting, saved, needed = ctx.setting, ctx.saved_tensors, ctx.needs_input_grad[2:]
        layout, given = Layout(*saved[:3]), saved[3 : 3 + ctx.count]
        # With `create_graph` the gradient is to have a gradient, and under `vmap` it is a batch.
        if torch.is_grad_enabled() or not are_cpu_float32(d_results):
            return None, None, *_stock_gradients(setting, layout, given, needed, d_results)

        inputs, _, (_, w_hiddens, *biases) = setting.sort(given)
        w_input, *kept = saved[3 + ctx.count :]
        d_projected, d_w_hidden, d_state = setting.kernel.backward(
            layout, len(inputs), w_hiddens, kept, d_results, setting.has_state
        )
        d_inputs = d_projected.bmm(w_input).sum(0) if needed[0] else None
        d_w_input = d_projected.mT.bmm(inputs.expand(len(w_input), -1, -1))
        # Each bias gets memory of its own, or clipping would scale one gradient twice.
        d_biases = d_projected.sum(1).repeat(len(biases), 1)
        return None, None, d_inputs, *d_state, *d_w_input, *d_w_hidden, *d_biases


def _stock_gradients(
    setting: LayerOptions,
    layout: Layout,
    given: Sequence[Tensor],
    needed: Sequence[bool],
    d_results: Sequence[Tensor],
) -> list[Tensor | None]:
    """Run the layer again as PyTorch does, and leave the rest to autograd."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        given = [each.view_as(each) for each in given]  # a tensor given twice gets each share once
        results = _stock_layer(setting, layout, given)
    wanted = [each for each, is_needed in zip(given, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(results, wanted, d_results, create_graph=create_graph))
    return [next(found) if is_needed else None for is_needed in needed]


def _stock_layer(setting: LayerOptions, layout: Layout, given: Sequence[Tensor]) -> list[Tensor]:
    inputs, state, kinds = setting.sort(given)
    shape = setting.directions, int(layout.batch_sizes[0]), kinds[1][0].shape[1]
    outputs, *last = torch.lstm(
        inputs if layout.reads is None else inputs[layout.reads],
        layout.batch_sizes,
        list(state) or [inputs.new_zeros(shape)] * 2,
        [weight for direction in zip(*kinds, strict=True) for weight in direction],
        has_biases=len(kinds) == 4,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=setting.directions == 2,
    )
    return [outputs if layout.writes is None else outputs[layout.writes.argsort()], *last]
