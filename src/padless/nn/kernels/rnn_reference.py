"""The reference kernel: torch's own RNN on packed input, whose results the other kernels match."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from padless.nn.packing import Packing

_USE_REFERENCE = ContextVar("reference_kernel_requested", default=False)
reference_kernel_requested = _USE_REFERENCE.get  # returns True inside `use_reference_kernel()`


@contextmanager
def use_reference_kernel() -> Iterator[None]:
    """Make this package's LSTM and GRU run as PyTorch's, in this block and this thread."""
    # `torch.compile` can't trace a ContextVar, and always gets the reference kernel anyway.
    reset_token = None if torch.compiler.is_compiling() else _USE_REFERENCE.set(True)
    try:
        yield
    finally:
        if reset_token is not None:
            _USE_REFERENCE.reset(reset_token)


def packed_rnn(rnn: Callable, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """Call `rnn` on a `PackedSequence`, and return `[tokens, directions * hidden]` in token order.

    Token `i` has the input `inputs[rows[i]]`.
    """
    with rnn_precision(inputs) as inputs:
        packed = inputs.index_select(0, rows[packing.order[0]])
        outputs, _ = rnn(nn.utils.rnn.PackedSequence(packed, packing.batch_sizes))
    return packing.unpack(outputs)


@contextmanager
def rnn_precision(inputs: Tensor) -> Iterator[Tensor]:
    """Yield `inputs` in a dtype that is safe for torch's RNNs under autocast.

    Call the RNN inside the block, since on CUDA the block may also turn autocast off.
    """
    if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
        # If autocast did this cast, PyTorch would pick a fused bf16 kernel even on a CPU that
        # doesn't support one.
        yield inputs.to(torch.get_autocast_dtype("cpu"))
    elif inputs.is_cuda and _is_bf16_autocast("cuda"):
        # Use fp32. Under bf16 autocast, cuDNN's RNNs run in fp16, where small gradients underflow
        # without a loss scaler.
        with torch.autocast("cuda", enabled=False):
            yield inputs.float()
    else:
        yield inputs


def _is_bf16_autocast(device: str) -> bool:
    return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
