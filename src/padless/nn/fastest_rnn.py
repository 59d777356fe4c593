"""Running any RNN over a batch's flat tokens, on the fastest kernel that applies to it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from padless.nn.gru import GRU
from padless.nn.kernels.dispatch import is_unmodified, select_rnn_kernel
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.rnn_autograd import rnn_layer
from padless.nn.kernels.rnn_cells import CELLS
from padless.nn.kernels.rnn_reference import packed_rnn
from padless.nn.lstm import LSTM
from padless.nn.packing import Packing
from padless.nn.rnn import is_rectangle_on_gpu, run_unpacked


def is_plain_single_layer(rnn: Any) -> bool:
    """Return True for a one-layer LSTM or GRU, ours or PyTorch's, with no subclass and no hooks."""
    return is_unmodified(rnn, LSTM, nn.LSTM, GRU, nn.GRU) and rnn.num_layers == 1


def fastest_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """Run `rnn` on the fastest kernel that applies, and return `[tokens, directions * hidden]`.

    Token `i` has the input `inputs[rows[i]]`. The result equals `packed_rnn`'s, but the fast
    kernels multiply each row of `inputs` by the input weights once, however many tokens share it.
    """
    if is_plain_single_layer(rnn):
        weights, order = rnn.all_weights, packing.order[0]
        kernel_inputs = inputs.float() if torch.is_autocast_enabled("cpu") else inputs
        flat_weights = [weight for direction in weights for weight in direction]
        kernel = select_rnn_kernel(rnn, packing.batch_sizes, [kernel_inputs, *flat_weights])
        if kernel is not None:
            layout = Layout(packing.batch_sizes, rows[order].long(), order)
            return rnn_layer(kernel, CELLS[rnn.mode], layout, kernel_inputs, weights)[0]
    # Only PyTorch's own layers are given unpacked input here, since a subclass or a hook may expect
    # a PackedSequence. This package's layers do the same unpacking inside `forward`.
    is_torch_layer = is_unmodified(rnn, nn.LSTM, nn.GRU, nn.RNN)
    if is_torch_layer and is_rectangle_on_gpu(inputs, packing.batch_sizes):
        return packed_rnn(partial(run_unpacked, rnn, rnn), inputs, rows, packing)
    return packed_rnn(rnn, inputs, rows, packing)
