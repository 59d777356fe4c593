"""PyTorch's own packed kernel. It is the reference for the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from padless.nn.packing import Packing

_WANTS_STOCK = ContextVar("reference_kernel_requested", default=False)
reference_kernel_requested = _WANTS_STOCK.get


@contextmanager
def use_reference_kernel() -> Iterator[None]:
    """Meanwhile, and in this thread, a `padless.nn.LSTM` runs as an `nn.LSTM` does."""
    # The compiler can't follow the variable, and gets PyTorch's kernel in any case.
    before = None if torch.compiler.is_compiling() else _WANTS_STOCK.set(True)
    try:
        yield
    finally:
        if before is not None:
            _WANTS_STOCK.reset(before)


def packed_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The reference. Token `i` reads `inputs[rows[i]]`; returns `[tokens, 2 * hidden]`."""
    with rnn_precision(inputs) as inputs:
        packed = inputs.index_select(0, rows[packing.order[0]])
        outputs, _ = rnn(nn.utils.rnn.PackedSequence(packed, packing.batch_sizes))
    return packing.unpack(outputs)


@contextmanager
def rnn_precision(inputs: Tensor) -> Iterator[Tensor]:
    """Yield the inputs for one of PyTorch's RNNs, and correct what autocast would do to it."""
    if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
        # Left to autocast, PyTorch picks a fused bf16 kernel even on a CPU that lacks one.
        yield inputs.to(torch.get_autocast_dtype("cpu"))
    elif inputs.is_cuda and _asks_for_bf16("cuda"):
        # cuDNN would run in fp16 instead, and small gradients vanish there without a loss scaler.
        with torch.autocast("cuda", enabled=False):
            yield inputs.float()
    else:
        yield inputs


def _asks_for_bf16(device: str) -> bool:
    return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
