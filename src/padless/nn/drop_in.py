"""What lets this package's subclasses of PyTorch's layers be scripted and traced like those."""

from typing import Any

from torch import fx, nn


class DropIn:
    """A mixin for a layer that replaces one of PyTorch's. List it before PyTorch's class."""

    def _torch_forward(self, input: Any, *args: Any) -> Any:
        """Call the `forward` of PyTorch's class."""
        if isinstance(input, fx.Proxy):
            # Record a single call, since torch.fx traces inside any module outside torch.nn.
            tracer: Any = input.tracer
            path = tracer.path_of_module(self)
            return tracer.create_proxy("call_module", path, (input, *args), {})
        return super().forward(input, *args)  # type: ignore[misc]

    def __prepare_scriptable__(self) -> Any:
        """Give `torch.jit.script` PyTorch's own layer, which shares this module's parameters."""
        if not type(self).forward.__module__.startswith(f"{__package__}."):  # type: ignore[attr-defined]
            return self  # PyTorch's layer would silently drop the `forward` of a user's subclass.
        torch_class = next(
            base for base in type(self).__mro__ if base.__module__.startswith(f"{nn.__name__}.")
        )
        plain: Any = object.__new__(torch_class)
        vars(plain).update(vars(self))
        return plain
