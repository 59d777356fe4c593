"""Records which PyTorch functions a piece of code calls."""

from torch.overrides import TorchFunctionMode


class RecordTorchCalls(TorchFunctionMode):
    """A context manager that records each PyTorch call as `(name, args, kwargs)`."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append((function.__name__, args, kwargs or {}))
        return function(*args, **kwargs or {})

    def to(self, name):
        """Return `(args, kwargs)` for each call to the function with this name."""
        return [(args, kwargs) for called, args, kwargs in self.seen if called == name]
