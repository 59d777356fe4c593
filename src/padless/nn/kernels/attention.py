"""Self-attention's C kernel: allocates and checks the memory for attention.c, under autograd."""

import ctypes
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.dispatch import are_cpu_float32
from padless.nn.kernels.tensor_memory import KernelTensors

POSSIBLE_DRAWS = 2**24  # Dropout in attention.c draws 24 random bits for each probability.

# This mirrors the struct `Attention` in attention.c, which gives each field's shape and meaning.
Attention = library.struct(
    "sequences longest heads head_size is_causal dropped seed shards",
    "offsets rows qkv outputs d_outputs d_qkv scratch",
)


class Options(NamedTuple):
    """What both passes need besides the tensors. The fields are those of `Attention`."""

    offsets: Tensor
    rows: Tensor
    longest: int
    is_causal: bool
    dropped: int
    seed: int


def can_attend(qkv: Tensor, dropout: float) -> bool:
    """Return True if the C kernel can compute this attention."""
    # `sdpa_kernel(SDPBackend.MATH)` clears this flag, on a CPU too. It is PyTorch's way to ask for
    # an attention whose gradient can be differentiated again.
    allows_fused_kernels = torch.backends.cuda.flash_sdp_enabled
    return (
        bool(library.instruction_set)
        and are_cpu_float32([qkv])
        and 0 <= dropout < 1
        and allows_fused_kernels()
    )


def attend(
    qkv: Tensor, lengths: Tensor, rows: Tensor | None, dropout: float, is_causal: bool
) -> Tensor:
    """Compute `self_attention`, which explains the arguments."""
    sizes = lengths.tolist()
    if sum(sizes) != len(qkv) or min(sizes) < 0:
        raise ValueError(f"the sequences' lengths don't add up to the {len(qkv)} tokens")
    if rows is None:
        rows = torch.arange(len(qkv), device="cpu")
    elif rows.numpy().min() < 0 or rows.numpy().max() >= len(qkv):
        raise IndexError(f"attention reads a row outside the valid range, 0 to {len(qkv) - 1}")
    offsets = torch.tensor([0, *accumulate(sizes)], device="cpu")
    # Drawing the seed from PyTorch's generator lets `torch.manual_seed` determine the mask.
    seed = int(torch.randint(2**32, (), device="cpu")) if dropout else 0
    options = Options(offsets, rows, max(sizes), is_causal, int(dropout * POSSIBLE_DRAWS), seed)
    return AttentionFunction.apply(qkv, options)


class AttentionFunction(torch.autograd.Function):
    """The autograd function behind `attend`."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, options: Options) -> Tensor:
        tokens, _, heads, head_size = qkv.shape
        outputs = qkv.new_empty(tokens, heads * head_size)
        _call_kernel(options, qkv, outputs=outputs)
        ctx.options = options
        ctx.save_for_backward(qkv)
        return outputs

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled() or not are_cpu_float32([d_outputs]):
            raise RuntimeError(
                "the packed attention kernel supports neither create_graph=True nor a vectorized "
                "backward pass. For those, run the forward pass inside "
                "`with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):`."
            )
        (qkv,) = ctx.saved_tensors
        d_qkv = qkv.new_empty(qkv.shape)
        _call_kernel(ctx.options, qkv, d_outputs=d_outputs, d_qkv=d_qkv)
        return d_qkv, None


def _call_kernel(options: Options, qkv: Tensor, **others: Tensor) -> None:
    """Call attention.c. `others` has the tensors of one pass, under their names in `Attention`."""
    offsets, rows, longest, *settings = options
    tokens, _, heads, head_size = qkv.shape
    threads = torch.get_num_threads()
    scratch_size = library.typed_function("attention_scratch_size", "nn", ctypes.c_int64)
    scratch = qkv.new_empty(threads, scratch_size(longest, head_size))

    arguments = Attention(len(offsets) - 1, longest, heads, head_size, *settings, threads)
    tensors = KernelTensors()
    arguments.offsets = tensors.address("offsets", offsets, len(offsets), dtype=torch.long)
    arguments.rows = tensors.address("rows", rows, tokens, dtype=torch.long)
    arguments.scratch = tensors.address("scratch", scratch, *scratch.shape)
    for name, tensor in {"qkv": qkv, **others}.items():
        shape = (3, heads, head_size) if name.endswith("qkv") else (heads * head_size,)
        setattr(arguments, name, tensors.address(name, tensor, tokens, *shape))
    library.untyped_function("attention")(ctypes.byref(arguments))
