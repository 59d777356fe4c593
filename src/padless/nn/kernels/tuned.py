"""One bidirectional LSTM layer over packed tokens, faster than PyTorch's on a CPU.

On a CPU, `nn.LSTM` has a fused kernel for rectangles only. Given a ragged `PackedSequence` it
falls back to a slow loop. `tuned_lstm` computes the same thing from the same parameters, but:

- projects each distinct word once, in one large product, before the loop;
- runs both directions in one `bmm` a step;
- works out the weights' gradient in one large product after the loop.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from padless.nn.packing import Packing
from padless.nn.ragged import to_offsets

DIRECTION = torch.tensor([[0], [1]])

# Each multiplies its first argument by the function's slope, given the function's output.
times_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
times_tanh_slope = torch.ops.aten.tanh_backward.default


def tuned_lstm(lstm: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The same as `stock_rnn`, for one plain BiLSTM layer. Dimension 0 is the direction."""
    # The biases are added before they are stacked, or their gradients would share memory.
    directions = [(w_ih, w_hh, b_ih + b_hh) for w_ih, w_hh, b_ih, b_hh in lstm.all_weights]
    w_input, w_hidden, bias = map(torch.stack, zip(*directions, strict=True))
    projected = torch.baddbmm(bias.unsqueeze(1), inputs.expand(2, -1, -1), w_input.mT)

    # Both directions share one gather: the second one's rows come after the first one's.
    reads = rows[packing.order] + DIRECTION * len(inputs)  # [2, tokens]
    return Recurrence.apply(projected.flatten(0, 1).to(bias.dtype), reads, w_hidden, packing)


class Step(NamedTuple):
    """What the backward pass needs of one step. Each is `[2, running sentences, ...]`."""

    gates: Tensor  # the four sigmoids, side by side
    i: Tensor
    f: Tensor
    g: Tensor
    o: Tensor
    tanh_c: Tensor
    last_c: Tensor
    last_h: Tensor


class Recurrence(torch.autograd.Function):
    """The part of an LSTM that has to go step by step.

    i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + weight @ last h)
    c = f * last c + i * g
    h = o * tanh(c)
    """

    @staticmethod
    @torch.autocast("cpu", enabled=False)
    def forward(
        ctx: Any, projected: Tensor, reads: Tensor, weight: Tensor, packing: Packing
    ) -> Tensor:
        sizes, tokens, width = packing.batch_sizes.tolist(), reads.shape[1], weight.shape[2]
        hidden = projected.new_empty(2, tokens, width)  # in packed order
        c = h = start = projected.new_zeros(2, sizes[0], width)
        transposed, minus_one, steps = weight.mT, projected.new_tensor(-1), []
        columns = sizes, reads.split(sizes, 1), hidden.split(sizes, 1)

        for size, read, h_now in zip(*columns, strict=True):
            last_c, last_h = _first(c, size), _first(h, size)
            gates = torch.embedding(projected, read)  # [2, size, 4 * width]
            if h is not start:
                gates.baddbmm_(last_h, transposed)
            i, f, g, o = gates.chunk(4, dim=2)
            g += g  # tanh(x) = 2 * sigmoid(2x) - 1, so one call to sigmoid serves all four gates
            gates.sigmoid_()
            g = minus_one.add(g, alpha=2)
            c = (i * g).addcmul_(f, last_c)
            tanh_c = c.tanh()
            h = torch.mul(o, tanh_c, out=h_now)
            if any(ctx.needs_input_grad):
                steps.append(Step(gates, i, f, g, o, tanh_c, last_c, last_h))

        ctx.steps, ctx.packing, ctx.num_rows = steps, packing, len(projected)
        ctx.save_for_backward(reads, weight)
        writes = packing.position + DIRECTION * tokens
        return torch.embedding(hidden.flatten(0, 1), writes.T).flatten(1)

    @staticmethod
    @once_differentiable
    @torch.autocast("cpu", enabled=False)
    def backward(ctx: Any, d_outputs: Tensor) -> Any:  # type: ignore[override]
        reads, weight = ctx.saved_tensors
        halves = d_outputs.reshape(reads.numel(), -1)
        d_hidden = torch.embedding(halves, 2 * ctx.packing.order + DIRECTION)  # in packed order
        d_gates = _back_through_time(ctx.steps, d_hidden, weight)  # [2, tokens, 4 * width]

        last_h = torch.cat([step.last_h for step in ctx.steps], dim=1)
        first = len(ctx.packing.lengths)  # the first step's last h is zero
        d_weight = d_gates[:, first:].mT.bmm(last_h[:, first:])
        d_projected = _sum_by_row(d_gates.flatten(0, 1), reads.flatten(), ctx.num_rows)
        return d_projected, None, d_weight, None


def _back_through_time(steps: list[Step], d_hidden: Tensor, weight: Tensor) -> Tensor:
    """The gradient of the gates' inputs, worked out from the last step to the first."""
    sizes = [step.gates.shape[1] for step in steps]
    d_gates = d_hidden.new_empty(2, sum(sizes), weight.shape[1])
    zero, scratch = d_hidden.new_zeros(()), d_hidden.new_empty(0)
    later_d_gates, later_d_c, later_f = d_gates[:, :0], d_hidden[:, :0], d_hidden[:, :0]
    columns = steps, d_hidden.split(sizes, 1), d_gates.split(sizes, 1)

    for step, d_h, d_gates_now in reversed(list(zip(*columns, strict=True))):
        running = later_f.shape[1]  # the sentences that go on to the later step
        _first(d_h, running).add_(later_d_gates.bmm(weight))
        d_c = times_tanh_slope(d_h * step.o, step.tanh_c)
        _first(d_c, running).addcmul_(later_d_c, later_f)

        if scratch.shape != step.gates.shape:  # else it is reused, as it is in the CPU's cache
            scratch = torch.empty_like(step.gates)
            d_i, d_f, d_g, d_o = scratch.chunk(4, dim=2)
        torch.mul(d_c, step.g, out=d_i)
        torch.mul(d_c, step.last_c, out=d_f)
        torch.addcmul(zero, d_c, step.i, value=4, out=d_g)  # both 2s of 2 * sigmoid(2x) - 1
        torch.mul(d_h, step.tanh_c, out=d_o)
        times_sigmoid_slope(scratch, step.gates, grad_input=d_gates_now)
        later_d_gates, later_d_c, later_f = d_gates_now, d_c, step.f
    return d_gates


def _first(states: Tensor, size: int) -> Tensor:
    """Sentences are sorted longest first, so those still running are the first `size`."""
    return states if size == states.shape[1] else states[:, :size]


def _sum_by_row(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """The same as `zeros(count, width).index_add_(0, rows, values)`, with no zeros to write."""
    offsets = to_offsets(rows.bincount(minlength=count))[:-1]
    return F.embedding_bag(rows.argsort(stable=True), values, offsets, mode="sum")
