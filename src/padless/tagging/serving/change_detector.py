"""Has a network changed? It is asked before every call, so it must take microseconds."""

from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

GLOBAL_HOOKS = _global_forward_hooks, _global_forward_pre_hooks
HOLDERS = attrgetter("_modules", "_parameters", "_buffers", "_forward_pre_hooks", "_forward_hooks")


class ChangeDetector:
    """It sees a new mode, part, hook or attribute, and if asked, changed weights."""

    def __init__(self, network: nn.Module, weights_too: bool) -> None:
        self._modules = list(network.modules())
        self._holders = [*GLOBAL_HOOKS, *chain.from_iterable(map(HOLDERS, self._modules))]
        self._weights = [*network.parameters(), *network.buffers()] if weights_too else []
        self._counted = [w for w in self._weights if not w.is_inference()]  # these count changes
        # A fused optimizer's changes aren't counted, so a few values of each are compared too.
        floats = [w.detach() for w in self._weights if w.is_floating_point()]
        self._samples = [torch.atleast_2d(w)[0, :32] for w in floats]
        self._first = self._state()

    def has_changed(self) -> bool:
        return self._state() != self._first

    def _state(self) -> list[Any]:
        return [
            *map(attrgetter("training"), self._modules),
            *map(len, map(vars, self._modules)),
            *map(id, chain.from_iterable(holder.values() for holder in self._holders if holder)),
            *map(torch.Tensor.data_ptr, self._weights),
            *map(attrgetter("_version"), self._counted),
            self._samples and torch.cat(self._samples).numpy().tobytes(),
        ]
