"""Choosing the kernel that runs an RNN, and the checks for when a custom kernel is safe."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from padless.nn.kernels import library, rnn_c, rnn_torch
from padless.nn.kernels.rnn_reference import reference_kernel_requested

# The fewest time steps for which `nn.LSTM`'s fused CPU kernel beats `rnn_torch`. The fused kernel
# first rearranges its weights, and that doesn't pay off over fewer steps.
MIN_FUSED_STEPS = 6


def select_rnn_kernel(
    rnn: nn.RNNBase, batch_sizes: Tensor, tensors: Sequence[Tensor]
) -> ModuleType | None:
    """Return the module `rnn_c` or `rnn_torch`, or None for the reference kernel (PyTorch's).

    `tensors` has everything that the kernel would read: the inputs, the state and the weights.
    """
    # On a GPU the reference kernel is the fastest, because cuDNN reads packed input directly.
    if rnn.proj_size or not are_cpu_float32(tensors) or reference_kernel_requested():
        return None
    if library.instruction_set:
        return rnn_c
    # If all sentences have the same length, `nn.LSTM` can use its fused kernel. `nn.GRU` has none.
    is_long_rectangle = len(batch_sizes) >= MIN_FUSED_STEPS and batch_sizes[0] == batch_sizes[-1]
    return None if rnn.mode == "LSTM" and is_long_rectangle else rnn_torch


def kernel_name() -> str:
    """Describe the kernel that runs the LSTM, the GRU and attention on this machine's CPU.

    Returns:
        A string such as "compiled kernel (avx2)" if the C kernel is in use. Otherwise "PyTorch
        kernel", followed by the reason that the C kernel is unavailable.

    Example:
        >>> import padless
        >>> padless.nn.kernel_name().startswith(("compiled kernel", "PyTorch kernel"))
        True
    """
    if library.instruction_set:
        return f"compiled kernel ({library.instruction_set})"
    return f"PyTorch kernel, as the compiled one {library.UNAVAILABLE_REASON}"


def are_cpu_float32(tensors: Sequence[Tensor]) -> bool:
    """Return True if all are plain fp32 CPU tensors that C can read, and nothing is tracing."""
    return not is_being_traced() and all(map(_is_plain_cpu_float32, tensors))


def is_unmodified(module: nn.Module, *classes: type) -> bool:
    """Return True if `module` is exactly one of `classes`, with no hooks and its own `forward`.

    Only then may a kernel read the weights instead of calling the module. Pruning, for example,
    works through a hook, which the kernel would skip.
    """
    return type(module) in classes and "forward" not in vars(module) and not has_hooks(module)


def has_hooks(module: nn.Module) -> bool:
    """Return True if a forward or backward hook is registered on the module itself."""
    forward_hooks = module._forward_pre_hooks or module._forward_hooks
    return bool(forward_hooks or module._backward_pre_hooks or module._backward_hooks)


def is_being_traced() -> bool:
    """Return True under `torch.compile`, export, tracing, `torch.func` or a dispatch mode.

    These tools must see every operation, and they can't see inside this package's kernels.
    """
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def _is_plain_cpu_float32(tensor: Tensor) -> bool:
    """Return True for a dense, non-empty fp32 CPU tensor outside `vmap` and forward-mode AD."""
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
