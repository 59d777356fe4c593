"""The one place where a tensor's address is taken for C, which reads memory with no checks."""

import torch
from torch import Tensor, nn


class KernelTensors:
    """The tensors of one C call. Each is checked, and then kept alive as long as this object."""

    def __init__(self) -> None:
        self._alive: list[Tensor] = []

    def address(
        self, name: str, tensor: Tensor, *shape: int, dtype: torch.dtype = torch.float32
    ) -> int:
        """Return the address of `tensor`'s values. See `add`."""
        return self.add(name, tensor, *shape, dtype=dtype)[1]

    def add(
        self,
        name: str,
        tensor: Tensor,
        *shape: int,
        dtype: torch.dtype = torch.float32,
        contiguous: bool = True,
    ) -> tuple[Tensor, int]:
        """Return a tensor whose memory holds exactly `tensor`'s values, and its address.

        The result may be a copy, so a tensor that C writes to must be freshly allocated, as that is
        never copied. Raise a ValueError, which mentions `name`, if C would misread the tensor.
        Pass `contiguous=False` if C is given the strides.
        """
        if not (tensor.shape == shape and tensor.dtype == dtype and tensor.is_cpu):
            actual = f"{tensor.dtype} {list(tensor.shape)} on {tensor.device}"
            raise ValueError(
                f"the C kernel's {name} must be {dtype} {list(shape)} on the CPU, not {actual}"
            )
        # PyTorch has two kinds of lazy tensor. A "zero tensor", such as the gradient of `sgn`, has
        # no memory at all. A negated view, such as `z.conj().imag`, stores the opposite signs.
        if tensor._is_zerotensor():
            tensor = tensor.new_zeros(shape)
        elif tensor.is_neg():
            tensor = tensor.resolve_neg()
        if not _has_own_memory(tensor):
            raise ValueError(f"the C kernel's {name} has no memory that holds its values")
        if contiguous:
            tensor = tensor.contiguous()
        self._alive.append(tensor)
        return tensor, tensor.data_ptr()


def _has_own_memory(tensor: Tensor) -> bool:
    """Return False for a subclass, which may only wrap other tensors, and for freed memory."""
    if type(tensor) not in (Tensor, nn.Parameter):
        return False
    return tensor.untyped_storage().data_ptr() != 0 or tensor.numel() == 0
