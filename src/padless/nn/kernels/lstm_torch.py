"""The LSTM's PyTorch kernel: the loop over time steps, for an install where lstm.c isn't built.

    i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + bias + weight @ prev_h)
    c = f * prev_c + i * g
    h = o * tanh(c)

`forward` and `backward` have the same signatures as in `lstm_c.py`. `projected` is the inputs times
the input weights, `[directions, rows, 4 * hidden]`, and `weights` has each direction's `weight_hh`.
A name such as `d_x` means the gradient of the loss with respect to `x`.

Reading every sentence from its end gives steps of the same sizes as reading it from its start, so
one `bmm` per step runs both directions. Dimension 0 is the direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.kernels.layout import Layout
from padless.nn.packing import Packing

# Each takes the gradient of an activation's output, and that output. It gives the input's gradient.
sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
tanh_backward = torch.ops.aten.tanh_backward.default


class Step(NamedTuple):
    """One step's activations for the backward pass, each `[directions, sentences, ...]`."""

    gates: Tensor  # the sigmoids of all four gates, concatenated
    g: Tensor
    tanh_c: Tensor
    prev_c: Tensor
    prev_h: Tensor


@torch.autocast("cpu", enabled=False)
def forward(
    layout: Layout,
    projected: Tensor,
    weights: Sequence[Tensor],
    bias: Tensor,
    state: Sequence[Tensor],
    needs_backward: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return the outputs, the final `h` and `c`, and the activations that `backward` needs.

    An empty `state` stands for zeros. `projected` is overwritten.
    """
    layout.check(projected.shape[1])
    directions = len(weights)
    sizes = layout.batch_sizes.tolist()
    weight_t = torch.stack(tuple(weights)).mT  # [directions, hidden, 4 * hidden]
    input_rows, output_rows = _rows_by_direction(layout, directions)
    # Flatten the directions into one table, so that one lookup per step fetches both.
    table = projected.add_(bias.unsqueeze(1)).flatten(0, 1)
    direction_starts = projected.shape[1] * torch.arange(directions, device="cpu").unsqueeze(1)
    table_rows = input_rows + direction_starts
    if state:
        h, c = state
    else:
        h = c = table.new_zeros(directions, sizes[0], weight_t.shape[1])
    all_h = h.new_empty(*input_rows.shape, h.shape[2])  # [directions, tokens, hidden]
    h_n, c_n = h.new_empty(h.shape), c.new_empty(c.shape)
    minus_one = table.new_tensor(-1)
    activations = [input_rows, output_rows]

    next_sizes = [*sizes[1:], 0]
    steps = zip(next_sizes, table_rows.split(sizes, 1), all_h.split(sizes, 1), strict=True)
    for next_size, step_rows, step_h in steps:
        prev_c, prev_h = c, h
        gates = torch.embedding(table, step_rows).baddbmm_(prev_h, weight_t)
        i, f, g, o = gates.chunk(4, dim=2)
        g += g  # tanh(x) = 2 * sigmoid(2x) - 1, so one call to sigmoid serves all four gates.
        gates.sigmoid_()
        g = minus_one.add(g, alpha=2)
        c = (i * g).addcmul_(f, prev_c)
        tanh_c = c.tanh()
        h = torch.mul(o, tanh_c, out=step_h)
        if needs_backward:
            activations += Step(gates, g, tanh_c, prev_c, prev_h)  # adds the five tensors
        size = h.shape[1]
        if next_size < size:  # The longest sentences come first, so the last rows end at this step.
            h_n[:, next_size:size], c_n[:, next_size:size] = h[:, next_size:], c[:, next_size:]
            h, c = h[:, :next_size], c[:, :next_size]

    outputs = h.new_empty(input_rows.shape[1], directions * h.shape[2])
    outputs.view(-1, h.shape[2]).index_copy_(0, output_rows.flatten(), all_h.flatten(0, 1))
    return outputs, h_n, c_n, activations


@torch.autocast("cpu", enabled=False)
def backward(
    layout: Layout,
    rows: int,
    weights: Sequence[Tensor],
    activations: Sequence[Tensor],
    d_results: Sequence[Tensor],
    has_state: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the gradients of `projected`, `weights` and `state`, by backpropagation through time.

    `d_results` has the gradients of the outputs and of the final `h` and `c`.
    """
    d_outputs, d_h_n, d_c_n = d_results
    input_rows, output_rows, *flat = activations
    steps = [Step(*flat[start : start + 5]) for start in range(0, len(flat), 5)]
    sizes = layout.batch_sizes.tolist()
    weight = torch.stack(tuple(weights))
    zero = d_h_n.new_zeros(())
    d_all_h = torch.embedding(d_outputs.reshape(output_rows.numel(), -1), output_rows)
    d_gates = zero.new_empty(*input_rows.shape, weight.shape[1])  # before the activations
    d_sigmoids = zero  # a placeholder, which the loop's first iteration replaces
    d_h, d_c = d_h_n[:, :0], d_c_n[:, :0]  # Sentences join when the loop reaches their last token.

    by_step = zip(steps, d_all_h.split(sizes, 1), d_gates.split(sizes, 1), strict=True)
    for step, d_output, step_d_gates in reversed(list(by_step)):
        next_size, size = d_h.shape[1], d_output.shape[1]
        if next_size < size:  # Some sentences end at this step.
            d_h = torch.cat([d_h, d_h_n[:, next_size:size]], dim=1)
            d_c = torch.cat([d_c, d_c_n[:, next_size:size]], dim=1)
            # Steps of the same size reuse this buffer, so that it stays in the CPU cache.
            d_sigmoids = torch.empty_like(step.gates)
            d_i, d_f, d_g, d_o = d_sigmoids.chunk(4, dim=2)
        i, f, _, o = step.gates.chunk(4, dim=2)
        d_h += d_output
        d_c += tanh_backward(d_h * o, step.tanh_c)
        torch.mul(d_c, step.g, out=d_i)
        torch.mul(d_c, step.prev_c, out=d_f)
        torch.addcmul(zero, d_c, i, value=4, out=d_g)  # 4 is both 2s in g = 2 * sigmoid(2x) - 1.
        torch.mul(d_h, step.tanh_c, out=d_o)
        sigmoid_backward(d_sigmoids, step.gates, grad_input=step_d_gates)
        d_h, d_c = step_d_gates.bmm(weight), d_c.mul_(f)

    d_weights = d_gates.mT.bmm(torch.cat([step.prev_h for step in steps], dim=1))
    d_state = [d_h, d_c] if has_state else []
    return _sum_by_row(d_gates, input_rows, rows), d_weights, d_state


def _rows_by_direction(layout: Layout, directions: int) -> tuple[Tensor, Tensor]:
    """Return the input rows and output rows, `[directions, tokens]`, in each direction's order.

    The output rows index the outputs when these are viewed as `[tokens * directions, hidden]`.
    """
    packing = Packing.from_batch_sizes(layout.batch_sizes)
    # The tokens' packed positions, in the order in which each direction visits them.
    tokens = packing.position[0][packing.order[:directions]]
    input_rows = tokens if layout.input_rows is None else layout.input_rows[tokens]
    output_rows = tokens if layout.output_rows is None else layout.output_rows[tokens]
    direction = torch.arange(directions, device="cpu").unsqueeze(1)
    return input_rows, output_rows * directions + direction


def _sum_by_row(values: Tensor, rows: Tensor, num_rows: int) -> Tensor:
    """Compute `zeros(num_rows, width).index_add_(0, rows, values)` per direction, but faster."""
    directions = len(values)
    flat_rows = (rows.numpy() + num_rows * np.arange(directions)[:, None]).ravel()
    counts = np.bincount(flat_rows, minlength=directions * num_rows)
    by_row = torch.from_numpy(flat_rows.argsort(kind="stable"))
    offsets = torch.from_numpy(counts.cumsum() - counts)
    sums = F.embedding_bag(by_row, values.flatten(0, 1), offsets, mode="sum")
    return sums.unflatten(0, (directions, num_rows))
