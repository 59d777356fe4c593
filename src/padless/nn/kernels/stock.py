"""PyTorch's own packed kernel. It is the reference for the others."""

import torch
from torch import Tensor, nn

from padless.nn.packing import Packing


def stock_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The reference. Token `i` reads `inputs[rows[i]]`; returns `[tokens, 2 * hidden]`."""
    packed = autocast_input(inputs).index_select(0, rows[packing.order[0]])
    outputs, _ = rnn(nn.utils.rnn.PackedSequence(packed, packing.batch_sizes))
    return packing.unpack(outputs)


def autocast_input(inputs: Tensor) -> Tensor:
    """Left to autocast, PyTorch picks a fused bf16 kernel even on a CPU that lacks one."""
    casting = inputs.is_cpu and torch.is_autocast_enabled("cpu")
    return inputs.to(torch.get_autocast_dtype("cpu")) if casting else inputs
