"""Detecting that a network has changed. This runs on every tagging call, so it must be fast."""

from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

GLOBAL_HOOKS = _global_forward_hooks, _global_forward_pre_hooks
# Returns the dicts in which a module registers its submodules, tensors and forward hooks.
registries_of = attrgetter(
    "_modules", "_parameters", "_buffers", "_forward_pre_hooks", "_forward_hooks"
)


class ChangeDetector:
    """Compares a network with a fingerprint that was taken when the detector was created.

    It notices a switch between train and eval mode, an added attribute, and a new or replaced
    submodule, parameter, buffer or forward hook. With `check_weights`, it also notices weights that
    were moved or changed in place.
    """

    def __init__(self, network: nn.Module, check_weights: bool) -> None:
        self._modules = list(network.modules())
        self._registries = [*GLOBAL_HOOKS, *chain.from_iterable(map(registries_of, self._modules))]
        self._weights = [*network.parameters(), *network.buffers()] if check_weights else []
        # A tensor's `_version` counts its in-place changes. Inference tensors have no `_version`.
        self._versioned = [w for w in self._weights if not w.is_inference()]
        # A fused optimizer doesn't update `_version`, so a few values of each weight are compared
        # too. These samples are views, which show the weights' current values.
        floats = [w.detach() for w in self._weights if w.is_floating_point()]
        self._samples = [torch.atleast_2d(w)[0, :32] for w in floats]
        self._original = self._fingerprint()

    def has_changed(self) -> bool:
        return self._fingerprint() != self._original

    def _fingerprint(self) -> list[Any]:
        # `map` keeps these loops out of Python bytecode, so that a check takes microseconds.
        return [
            *map(attrgetter("training"), self._modules),
            *map(len, map(vars, self._modules)),  # each module's number of attributes
            *map(
                id, chain.from_iterable(entries.values() for entries in self._registries if entries)
            ),
            *map(torch.Tensor.data_ptr, self._weights),
            *map(attrgetter("_version"), self._versioned),
            torch.cat(self._samples).numpy().tobytes() if self._samples else None,
        ]
