"""A base class for dataclasses whose tensors move to a device together."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T", bound="TensorDataclass")

ON_CPU = {"on_cpu": True}
"""Field metadata that keeps a tensor on the CPU. Use it for values that Python code reads, such as
lengths, because reading them from a GPU would force a synchronization."""


@dataclass
class TensorDataclass:
    """A dataclass with `to` and `pin_memory`, which Lightning and a DataLoader call on a batch."""

    def to(self: T, *args: Any, **kwargs: Any) -> T:
        """Move the tensors to a device. Fields that must stay on the CPU, such as lengths, do.

        Args:
            *args: The positional arguments of `Tensor.to`, usually a device.
            **kwargs: The keyword arguments of `Tensor.to`, such as `non_blocking`.

        Returns:
            A new object of the same class.

        Example:
            >>> import padless
            >>> import torch
            >>> packing = padless.Packing.from_lengths(torch.tensor([2, 3])).to("meta")
            >>> packing.order.device.type, packing.lengths.device.type
            ('meta', 'cpu')
        """
        return self._map_tensors(lambda tensor: tensor.to(*args, **kwargs))

    def pin_memory(self: T) -> T:
        """Copy the tensors that `to` moves into pinned memory, for a faster transfer to a GPU.

        Returns:
            A new object of the same class.
        """
        return self._map_tensors(Tensor.pin_memory)

    def _map_tensors(self: T, move: Callable[[Tensor], Tensor]) -> T:
        """Return a copy with `move` applied to each tensor not marked `ON_CPU`, recursively."""
        moved: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, TensorDataclass):
                moved[field.name] = value._map_tensors(move)
            elif isinstance(value, Tensor) and field.metadata != ON_CPU:
                moved[field.name] = move(value)
            elif isinstance(value, list) and value and isinstance(value[0], TensorDataclass):
                moved[field.name] = [item._map_tensors(move) for item in value]
        return replace(self, **moved)
