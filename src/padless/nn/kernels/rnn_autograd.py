"""The forward and backward pass of one LSTM or GRU layer over packed tokens.

On a CPU, `nn.LSTM` has a fused kernel only for sequences of equal length, and a slow loop for other
packed input. `nn.GRU` has only the slow loop. This layer is faster because:

- the inputs are multiplied by the input weights ("projected") before the loop over time steps, in
  one large matrix product, and a row that several tokens share is projected only once;
- a kernel (`rnn_c.py` or `rnn_torch.py`) runs the loop, and nothing else;
- the weights' gradients are large matrix products after the loop.

A name such as `d_x` means the gradient of the loss with respect to `x`.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padless.nn.kernels.dispatch import are_cpu_float32
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.rnn_cells import GRU_CELL, Cell


def rnn_layer(
    kernel: ModuleType,
    cell: Cell,
    layout: Layout,
    inputs: Tensor,
    weights: Sequence[Sequence[Tensor]],
    state: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """Run one layer. Return the outputs `[tokens, directions * hidden]`, then the final state.

    `weights` has a list for each direction, as in `nn.LSTM.all_weights`. `state` is the initial
    `(h, c)` or `(h,)`, or empty for zeros. Each is `[directions, sentences, hidden]`, with the
    longest sentence first.
    """
    # Group the weights by role: `weight_ih` of each direction, then each `weight_hh`, and so on.
    flat_weights = [weight for group in zip(*weights, strict=True) for weight in group]
    options = LayerOptions(kernel, cell, len(weights), len(state), torch.is_grad_enabled())
    return RNNLayerFunction.apply(options, layout, inputs, *state, *flat_weights)


class LayerOptions(NamedTuple):
    """The arguments of `RNNLayerFunction` that aren't tensors."""

    kernel: ModuleType
    cell: Cell
    directions: int
    state_parts: int  # how many tensors the caller gave as the initial state, or 0 for zeros
    grad_enabled: bool  # recorded by the caller, since grad mode is always off inside `forward`

    def split(self, tensors: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor], list[Any]]:
        """Split autograd's flat list of tensors into the inputs, the state and the weight groups.

        The groups are `weight_ih`, `weight_hh` and any biases, each with a tensor per direction.
        """
        first_weight = 1 + self.state_parts
        size = self.directions
        groups = [tensors[i : i + size] for i in range(first_weight, len(tensors), size)]
        return tensors[0], tensors[1:first_weight], groups


class RNNLayerFunction(torch.autograd.Function):
    """The autograd function behind `rnn_layer`."""

    @staticmethod
    # With `custom_fwd` and `custom_bwd`, autocast applies to the matrix products of both passes.
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, options: LayerOptions, layout: Layout, *tensors: Tensor) -> Any:
        inputs, state, (w_inputs, w_hiddens, *biases) = options.split(tensors)
        w_input = torch.stack(w_inputs)  # [directions, gates * hidden, input]
        projected = inputs.expand(len(w_input), -1, -1).bmm(w_input.mT).to(w_input.dtype)
        directions, width, _ = w_input.shape
        if biases:  # Each direction's `bias_ih` and `bias_hh`.
            pairs = torch.stack([bias for pair in zip(*biases, strict=True) for bias in pair])
        else:
            pairs = w_input.new_zeros(2 * directions, width)
        pairs = pairs.unflatten(0, (directions, 2))
        needs_backward = options.grad_enabled and any(ctx.needs_input_grad)
        outputs, final_state, activations = options.kernel.forward(
            options.cell, layout, projected, w_hiddens, pairs, state, needs_backward
        )
        ctx.options = options
        ctx.num_tensors = len(tensors)
        ctx.save_for_backward(*layout, *tensors, w_input, *activations)
        return outputs, *final_state

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, *d_results: Tensor) -> Any:
        options = ctx.options
        saved = ctx.saved_tensors
        needs_grad = ctx.needs_input_grad[2:]  # for each of `tensors`
        layout = Layout(*saved[:3])
        tensors = saved[3 : 3 + ctx.num_tensors]
        # The kernels support neither a gradient of a gradient (`create_graph=True`, which enables
        # grad mode here) nor the batched gradients of `vmap`.
        if torch.is_grad_enabled() or not are_cpu_float32(d_results):
            gradients = _reference_gradients(options, layout, tensors, needs_grad, d_results)
            return None, None, *gradients

        inputs, state, (_, w_hiddens, *biases) = options.split(tensors)
        w_input, *activations = saved[3 + ctx.num_tensors :]
        d_projected, d_sums, prev_h, d_state = options.kernel.backward(
            options.cell, layout, len(inputs), w_hiddens, activations, d_results, bool(state)
        )
        d_w_hidden = d_sums.mT.bmm(prev_h)
        d_inputs = d_projected.bmm(w_input).sum(0) if needs_grad[0] else None
        d_w_input = d_projected.mT.bmm(inputs.expand(len(w_input), -1, -1))
        d_biases = []
        if biases:
            d_bias_ih = d_projected.sum(1)
            # An LSTM's two biases have the same gradient. It is copied, because gradient clipping
            # works in place and would scale shared memory twice.
            d_bias_hh = d_sums.sum(1) if options.cell is GRU_CELL else d_bias_ih.clone()
            d_biases = [*d_bias_ih, *d_bias_hh]
        return None, None, d_inputs, *d_state, *d_w_input, *d_w_hidden, *d_biases


def _reference_gradients(
    options: LayerOptions,
    layout: Layout,
    tensors: Sequence[Tensor],
    needs_grad: Sequence[bool],
    d_results: Sequence[Tensor],
) -> list[Tensor | None]:
    """Return the gradients of `tensors`, by running the layer again with PyTorch's kernel."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # A tensor may be passed twice, as tied weights are. With a view for each use, its gradient
        # isn't counted twice.
        tensors = [tensor.view_as(tensor) for tensor in tensors]
        results = _reference_layer(options, layout, tensors)
    leaves = [tensor for tensor, is_needed in zip(tensors, needs_grad, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(results, leaves, d_results, create_graph=create_graph))
    return [next(gradients) if is_needed else None for is_needed in needs_grad]


def _reference_layer(
    options: LayerOptions, layout: Layout, tensors: Sequence[Tensor]
) -> list[Tensor]:
    """Return the layer's outputs and final state, computed by `torch.lstm` or `torch.gru`."""
    inputs, state, weight_groups = options.split(tensors)
    w_hiddens = weight_groups[1]
    state_shape = options.directions, int(layout.batch_sizes[0]), w_hiddens[0].shape[1]
    state = state or [inputs.new_zeros(state_shape)] * 2
    is_gru = options.cell is GRU_CELL
    torch_rnn: Any = torch.gru if is_gru else torch.lstm
    outputs, *final_state = torch_rnn(
        inputs if layout.input_rows is None else inputs[layout.input_rows],
        layout.batch_sizes,
        state[0] if is_gru else list(state),
        [weight for direction in zip(*weight_groups, strict=True) for weight in direction],
        has_biases=len(weight_groups) == 4,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=options.directions == 2,
    )
    if layout.output_rows is not None:
        outputs = outputs[layout.output_rows.argsort()]
    return [outputs, *final_state]
