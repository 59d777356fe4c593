"""Which kernel runs an LSTM."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from padless.nn.kernels import library, lstm_c, lstm_torch
from padless.nn.kernels.lstm_reference import reference_kernel_requested

FUSED_STEPS = 6  # the fused kernel first rearranges its weights, which fewer steps don't repay


def select_lstm_kernel(
    lstm: nn.RNNBase, batch_sizes: Tensor, tensors: Sequence[Tensor]
) -> ModuleType | None:
    """One of ours for these weights and inputs, or None if PyTorch's own is the one to use."""
    # On a GPU the stock kernel is the fast one: cuDNN reads packed input itself.
    if lstm.proj_size or not are_cpu_float32(tensors) or reference_kernel_requested():
        return None
    if library.instruction_set:
        return lstm_c
    # Sentences of one length are a rectangle with no padding, which has a fused stock kernel.
    fused = len(batch_sizes) >= FUSED_STEPS and batch_sizes[0] == batch_sizes[-1]
    return None if fused else lstm_torch


def kernel_name() -> str:
    """What runs an LSTM on this machine's CPU."""
    if library.instruction_set:
        return f"compiled kernel ({library.instruction_set})"
    return f"PyTorch kernel, as the compiled one {library.UNAVAILABLE_REASON}"


def are_cpu_float32(tensors: Sequence[Tensor]) -> bool:
    """Are they just fp32 numbers in the CPU's memory, which C can read?"""
    return not is_being_traced() and all(map(_is_plain, tensors))


def is_unmodified(module: nn.Module, *kinds: type) -> bool:
    """May its weights be used without calling it? Not with hooks, such as pruning's."""
    return type(module) in kinds and not has_hooks(module)


def has_hooks(module: nn.Module) -> bool:
    forward = module._forward_pre_hooks or module._forward_hooks
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def is_being_traced() -> bool:
    """Is something tracing, exporting or transforming the model? It can't see into our kernels."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def _is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and tensor.numel() > 0
        and forward_ad.unpack_dual(tensor).tangent is None
    )
