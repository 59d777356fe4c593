"""The loop over steps in PyTorch, for where lstm.c isn't built. It takes what `compiled` takes.

    i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + bias + weight @ last h)
    c = f * last c + i * g
    h = o * tanh(c)

Reading every sentence from its end gives steps of the same sizes, so one `bmm` a step runs both
directions. Dimension 0 is the direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.kernels.layout import Layout
from padless.nn.packing import Packing

# Each multiplies its first argument by the function's slope, given the function's output.
times_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
times_tanh_slope = torch.ops.aten.tanh_backward.default


class Step(NamedTuple):
    """What the backward pass needs of one step. Each is `[directions, running sentences, ...]`."""

    gates: Tensor  # the four sigmoids, side by side
    g: Tensor
    tanh_c: Tensor
    last_c: Tensor
    last_h: Tensor


@torch.autocast("cpu", enabled=False)
def forward(
    layout: Layout,
    projected: Tensor,
    weights: Sequence[Tensor],
    bias: Tensor,
    state: Sequence[Tensor],
    keep: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    layout.check(projected.shape[1])
    sizes, transposed = layout.batch_sizes.tolist(), torch.stack(tuple(weights)).mT
    reads, writes = _in_each_direction(layout, len(weights))
    rows = projected.add_(bias.unsqueeze(1)).flatten(0, 1)
    h, c = state or [rows.new_zeros(len(weights), sizes[0], transposed.shape[1])] * 2
    hidden = h.new_empty(*reads.shape, h.shape[2])
    h_n, c_n, minus_one = h.new_empty(h.shape), c.new_empty(c.shape), h.new_tensor(-1)
    joined = reads + projected.shape[1] * torch.arange(len(weights), device="cpu").unsqueeze(1)
    kept, columns = [reads, writes], (joined.split(sizes, 1), hidden.split(sizes, 1))

    for going_on, read, h_now in zip([*sizes[1:], 0], *columns, strict=True):
        last_c, last_h = c, h
        gates = torch.embedding(rows, read).baddbmm_(last_h, transposed)
        i, f, g, o = gates.chunk(4, dim=2)
        g += g  # tanh(x) = 2 * sigmoid(2x) - 1, so one call to sigmoid serves all four gates
        gates.sigmoid_()
        g = minus_one.add(g, alpha=2)
        c = (i * g).addcmul_(f, last_c)
        tanh_c = c.tanh()
        h = torch.mul(o, tanh_c, out=h_now)
        if keep:
            kept += Step(gates, g, tanh_c, last_c, last_h)
        if going_on < (size := h.shape[1]):  # the longest sentences are first, so the last ones end
            h_n[:, going_on:size], c_n[:, going_on:size] = h[:, going_on:], c[:, going_on:]
            h, c = h[:, :going_on], c[:, :going_on]

    outputs = h.new_empty(reads.shape[1], len(weights) * h.shape[2])
    outputs.view(-1, h.shape[2]).index_copy_(0, writes.flatten(), hidden.flatten(0, 1))
    return outputs, h_n, c_n, kept


@torch.autocast("cpu", enabled=False)
def backward(
    layout: Layout,
    rows: int,
    weights: Sequence[Tensor],
    kept: Sequence[Tensor],
    d_results: Sequence[Tensor],
    has_state: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    d_outputs, d_h_n, d_c_n = d_results
    reads, writes, *flat = kept
    steps = [Step(*flat[first : first + 5]) for first in range(0, len(flat), 5)]
    sizes, weight, zero = (
        layout.batch_sizes.tolist(),
        torch.stack(tuple(weights)),
        d_h_n.new_zeros(()),
    )
    d_hidden = torch.embedding(d_outputs.reshape(writes.numel(), -1), writes)
    d_gates, scratch = zero.new_empty(*reads.shape, weight.shape[1]), zero
    columns = steps, d_hidden.split(sizes, 1), d_gates.split(sizes, 1)
    d_h, d_c = d_h_n[:, :0], d_c_n[:, :0]

    for step, d_output, d_gates_now in reversed(list(zip(*columns, strict=True))):
        if (going_on := d_h.shape[1]) < (size := d_output.shape[1]):  # sentences that end here
            d_h = torch.cat([d_h, d_h_n[:, going_on:size]], dim=1)
            d_c = torch.cat([d_c, d_c_n[:, going_on:size]], dim=1)
            scratch = torch.empty_like(step.gates)  # else it is reused, as it is in the CPU's cache
            d_i, d_f, d_g, d_o = scratch.chunk(4, dim=2)
        i, f, _, o = step.gates.chunk(4, dim=2)
        d_h += d_output
        d_c += times_tanh_slope(d_h * o, step.tanh_c)
        torch.mul(d_c, step.g, out=d_i)
        torch.mul(d_c, step.last_c, out=d_f)
        torch.addcmul(zero, d_c, i, value=4, out=d_g)  # both 2s of 2 * sigmoid(2x) - 1
        torch.mul(d_h, step.tanh_c, out=d_o)
        times_sigmoid_slope(scratch, step.gates, grad_input=d_gates_now)
        d_h, d_c = d_gates_now.bmm(weight), d_c.mul_(f)

    d_weights = d_gates.mT.bmm(torch.cat([step.last_h for step in steps], dim=1))
    return _sum_by_row(d_gates, reads, rows), d_weights, [d_h, d_c] if has_state else []


def _in_each_direction(layout: Layout, directions: int) -> tuple[Tensor, Tensor]:
    """`[directions, tokens]`: the row that each reads, and the half of a row that it writes."""
    packing = Packing.from_batch_sizes(layout.batch_sizes)
    tokens = packing.position[0][packing.order[:directions]]  # in the order of each direction
    reads, writes = (tokens if each is None else each[tokens] for each in layout[1:])
    return reads, writes * directions + torch.arange(directions, device="cpu").unsqueeze(1)


def _sum_by_row(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """For each direction, `zeros(count, width).index_add_(0, rows, values)`, but faster."""
    directions = len(values)
    joined = (rows.numpy() + count * np.arange(directions)[:, None]).ravel()
    sizes = np.bincount(joined, minlength=directions * count)
    by_row, offsets = map(torch.from_numpy, (joined.argsort(kind="stable"), sizes.cumsum() - sizes))
    sums = F.embedding_bag(by_row, values.flatten(0, 1), offsets, mode="sum")
    return sums.unflatten(0, (directions, count))
