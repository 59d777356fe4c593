"""One bidirectional LSTM layer over packed tokens: the stock way, and a faster one for CPUs.

On a CPU, `nn.LSTM` has a fused kernel for rectangles only. Given a ragged `PackedSequence` it
falls back to a slow loop. `tuned_lstm` computes the same thing from the same parameters, but:

- projects each distinct word once, in one large product, before the loop;
- runs both directions in one `bmm` a step;
- leaves all that it can of the gradient to a few large operations outside the loop.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from padless.ops.packing import Packing

# Each multiplies its first argument by the function's slope, given the function's output.
times_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
times_tanh_slope = torch.ops.aten.tanh_backward.grad_input


def stock_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The reference. Token `i` reads `inputs[rows[i]]`; returns `[tokens, 2 * hidden]`."""
    packed = inputs.index_select(0, rows[packing.order[0]])
    outputs, _ = rnn(nn.utils.rnn.PackedSequence(packed, packing.batch_sizes))
    return packing.unpack(outputs)


def can_tune(rnn: nn.RNNBase) -> bool:
    plain = rnn.bidirectional and rnn.bias and rnn.num_layers == 1 and rnn.proj_size == 0
    return type(rnn) is nn.LSTM and plain


def tuned_lstm(lstm: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The same as `stock_rnn`, for a layer that `can_tune` accepts."""
    # The biases are added before they are stacked, or their gradients would share memory.
    directions = [(w_ih, w_hh, b_ih + b_hh) for w_ih, w_hh, b_ih, b_hh in lstm.all_weights]
    w_input, w_hidden, bias = map(torch.stack, zip(*directions, strict=True))
    projected = torch.baddbmm(
        bias.unsqueeze(1), inputs.expand(2, -1, -1), w_input.mT
    )  # [2, inputs, 4H]

    # Both directions share one gather: the second one's rows come after the first one's.
    direction = torch.arange(2).unsqueeze(1)
    reads = rows[packing.order] + direction * len(inputs)  # [2, tokens]
    gates = nn.functional.embedding(reads, projected.flatten(0, 1))  # [2, tokens, 4H]
    hidden = Recurrence.apply(gates.to(w_hidden.dtype), w_hidden, packing.batch_sizes.tolist())
    writes = (packing.position + direction * len(rows)).T  # [tokens, 2]
    return nn.functional.embedding(writes, hidden.flatten(0, 1)).flatten(1)


class Recurrence(torch.autograd.Function):
    """The part of an LSTM that has to go step by step. Tensors are `[2, packed tokens, ...]`.

    i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + weight @ previous h)
    c = f * previous c + i * g
    h = o * tanh(c)
    """

    @staticmethod
    @torch.autocast("cpu", enabled=False)
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        width = weight.shape[2]
        gates = torch.empty_like(inputs)
        cell, squashed, hidden = inputs.new_empty(3, 2, inputs.shape[1], width)
        columns = (inputs, gates, *gates.chunk(4, dim=2), cell, squashed, hidden)
        steps = zip(sizes, *(column.split(sizes, dim=1) for column in columns), strict=True)

        last_c = last_h = None
        for size, x, all_gates, i, f, g, o, c, tanh_c, h in steps:
            total = x.clone() if last_h is None else x.baddbmm(last_h[:, :size], weight.mT)
            # tanh(x) = 2 * sigmoid(2x) - 1, so one call to sigmoid serves all four gates.
            total[..., 2 * width : 3 * width].mul_(2)
            torch.sigmoid(total, out=all_gates)
            torch.mul(i, g.mul_(2).sub_(1), out=c)
            if last_c is not None:
                c.addcmul_(f, last_c[:, :size])
            torch.mul(o, torch.tanh(c, out=tanh_c), out=h)
            last_c, last_h = c, h

        ctx.sizes = sizes
        ctx.save_for_backward(weight, gates, cell, squashed, hidden)
        return hidden

    @staticmethod
    @once_differentiable
    @torch.autocast("cpu", enabled=False)
    def backward(ctx: Any, d_output: Tensor) -> Any:  # type: ignore[override]
        weight, gates, cell, squashed, hidden = ctx.saved_tensors
        sizes = ctx.sizes
        i, f, g, o = gates.chunk(4, dim=2)

        # Outside the loop: how each gate's input moves c (for i, f and g) or h (for o).
        d_gates = torch.empty_like(gates)
        d_i, d_f, d_g, d_o = d_gates.chunk(4, dim=2)
        times_sigmoid_slope(g, i, grad_input=d_i)
        times_sigmoid_slope(_previous(cell, sizes), f, grad_input=d_f)
        times_tanh_slope(i, g, grad_input=d_g)
        times_sigmoid_slope(squashed, o, grad_input=d_o)
        d_cell = times_tanh_slope(o, squashed, grad_input=torch.empty_like(cell))

        # Inside it, from the last step to the first: scale those by the gradients of c and h.
        d_ifg = d_gates.unflatten(2, (4, -1))[:, :, :3]
        columns = (d_output.clone(), d_cell, d_gates, d_ifg, d_o, f)
        steps = zip(*(column.split(sizes, dim=1)[::-1] for column in columns), strict=True)
        later = None
        for d_h, d_c, d_all, d_ifg_now, d_o_now, f_now in steps:
            if later is None:
                d_c.mul_(d_h)
            else:
                later_d_all, later_d_c, later_f = later
                running = later_f.shape[1]
                d_h[:, :running].add_(later_d_all.bmm(weight))
                d_c.mul_(d_h)[:, :running].addcmul_(later_d_c, later_f)
            d_ifg_now.mul_(d_c.unsqueeze(2))
            d_o_now.mul_(d_h)
            later = d_all, d_c, f_now

        first = sizes[0]  # the first step has no previous h
        d_weight = d_gates[:, first:].mT.bmm(_previous(hidden, sizes)[:, first:])
        return d_gates, d_weight, None


def _previous(states: Tensor, sizes: list[int]) -> Tensor:
    """The state one step before each packed token, and zero before the first."""
    steps = states.split(sizes, dim=1)
    earlier = (step[:, :size] for step, size in zip(steps, sizes[1:], strict=False))
    return torch.cat([torch.zeros_like(steps[0]), *earlier], dim=1)
