"""The LSTM's and the GRU's cell in PyTorch: one time step of `rnn_torch.py`, forward and backward.

`x` is the step's projected input plus `bias_ih`, and `sums` is `weight_hh @ prev_h + bias_hh`. Both
are `[directions, sentences, gates * hidden]`. A name such as `d_x` means the gradient of the loss
with respect to `x`.

- `forward(x, state, weight_t, bias_hh)` returns the new state, and the activations that `backward`
  needs. It may overwrite `x`. `weight_t` is the transpose of `weight_hh`.
- `backward(activations, state, d_state, d_x, d_sums)` fills `d_x` and `d_sums`. `state` is the one
  before the step, and `d_state` the gradient of the one after it. The result is the gradient of
  `state`, without the part that flows through `sums`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

Tensors = Sequence[Tensor]

# Each takes the gradient of an activation's output, and that output. It gives the input's gradient.
sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
tanh_backward = torch.ops.aten.tanh_backward.default
# PyTorch would turn a Python number into a tensor again in every step.
ZERO, MINUS_ONE = torch.tensor([0, -1], dtype=torch.float32, device="cpu")


class Cell(NamedTuple):
    """What tells an LSTM from a GRU. All else is shared."""

    num_gates: int
    state_names: tuple[str, ...]
    forward: Callable[[Tensor, Tensors, Tensor, Tensor], tuple[Tensors, Tensors]]
    backward: Callable[[Tensors, Tensors, Tensors, Tensor, Tensor], list[Any]]


def _lstm_forward(
    x: Tensor, state: Tensors, weight_t: Tensor, bias_hh: Tensor
) -> tuple[Tensors, Tensors]:
    gates = x.add_(bias_hh).baddbmm_(state[0], weight_t)
    i, f, g, o = gates.chunk(4, dim=2)
    g += g  # tanh(x) = 2 * sigmoid(2x) - 1, so one call to sigmoid serves all four gates.
    gates.sigmoid_()
    g = torch.add(MINUS_ONE, g, alpha=2)
    c = (i * g).addcmul_(f, state[1])
    tanh_c = c.tanh()
    return (o * tanh_c, c), (gates, g, tanh_c)


def _lstm_backward(
    activations: Tensors, state: Tensors, d_state: Tensors, d_x: Tensor, d_sums: Tensor
) -> list[Any]:
    """An LSTM only adds `x` and `sums`, so `d_x` and `d_sums` are the same tensor."""
    gates, g, tanh_c = activations
    i, f, _, o = gates.chunk(4, dim=2)
    d_h, d_c = d_state
    d_c = tanh_backward(d_h * o, tanh_c).add_(d_c)
    d_i, d_f, d_g, d_o = d_x.chunk(4, dim=2)
    torch.mul(d_c, g, out=d_i)
    torch.mul(d_c, state[1], out=d_f)
    torch.addcmul(ZERO, d_c, i, value=4, out=d_g)  # 4 is both 2s in g = 2 * sigmoid(2x) - 1.
    torch.mul(d_h, tanh_c, out=d_o)
    sigmoid_backward(d_x, gates, grad_input=d_x)
    return [None, d_c.mul_(f)]


def _gru_forward(
    x: Tensor, state: Tensors, weight_t: Tensor, bias_hh: Tensor
) -> tuple[Tensors, Tensors]:
    sums = torch.baddbmm(bias_hh, state[0], weight_t)
    hidden = state[0].shape[2]
    x_rz, x_n = x.split(2 * hidden, dim=2)
    sums_rz, sums_n = sums.split(2 * hidden, dim=2)
    r_and_z = sums_rz.add_(x_rz).sigmoid_()
    r, z = r_and_z.chunk(2, dim=2)
    n = torch.addcmul(x_n, r, sums_n).tanh_()
    return (torch.addcmul(n, z, state[0] - n),), (r_and_z, n, sums_n)


def _gru_backward(
    activations: Tensors, state: Tensors, d_state: Tensors, d_x: Tensor, d_sums: Tensor
) -> list[Any]:
    r_and_z, n, sums_n = activations
    r, z = r_and_z.chunk(2, dim=2)
    (d_h,) = d_state
    d_prev_h = d_h * z
    d_r, d_z, d_n = d_x.chunk(3, dim=2)
    d_n.copy_(tanh_backward(d_h - d_prev_h, n))
    torch.mul(d_n, sums_n, out=d_r)
    torch.mul(d_h, state[0] - n, out=d_z)
    d_r_and_z = d_x[..., : r_and_z.shape[2]]
    sigmoid_backward(d_r_and_z, r_and_z, grad_input=d_r_and_z)
    d_sums.copy_(d_x)[..., r_and_z.shape[2] :].mul_(r)  # The reset gate scales only `sums_n`.
    return [d_prev_h]


# i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (x + sums)
# c = f * prev_c + i * g
# h = o * tanh(c)
LSTM_CELL = Cell(4, ("h", "c"), _lstm_forward, _lstm_backward)
# r, z = sigmoid of (x_r + sums_r), (x_z + sums_z)
# n = tanh(x_n + r * sums_n)
# h = n + z * (prev_h - n)
GRU_CELL = Cell(3, ("h",), _gru_forward, _gru_backward)
CELLS = {"LSTM": LSTM_CELL, "GRU": GRU_CELL}  # by the `mode` of PyTorch's layer
