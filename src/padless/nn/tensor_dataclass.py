"""Dataclasses of tensors that move to a device together."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T", bound="TensorDataclass")

ON_CPU = {"on_cpu": True}
"""Field metadata for what Python reads, such as lengths: reading a GPU's copy would stall it."""


@dataclass
class TensorDataclass:
    """Lightning calls `to`, and a DataLoader calls `pin_memory`, on any batch that has them."""

    def to(self: T, *args: Any, **kwargs: Any) -> T:
        return self._map(lambda tensor: tensor.to(*args, **kwargs))

    def pin_memory(self: T) -> T:
        return self._map(Tensor.pin_memory)

    def _map(self: T, move: Callable[[Tensor], Tensor]) -> T:
        moved: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, TensorDataclass):
                moved[field.name] = value._map(move)
            elif isinstance(value, Tensor) and field.metadata != ON_CPU:
                moved[field.name] = move(value)
            elif isinstance(value, list) and value and isinstance(value[0], TensorDataclass):
                moved[field.name] = [item._map(move) for item in value]
        return replace(self, **moved)
