"""Lazy Adam: of a table of vectors, a step updates only the rows that have a gradient.

Adam moves every row in every step, since momentum spreads a gradient over the steps that follow.
Here a row takes all of it at once, with no momentum, and then waits, as does its weight decay. So a
step costs the same however many rows there are. With momentum that waited too, a rare word would
move a tenth as far as under Adam, and short runs would lose accuracy.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.adam import adam
from torch.optim.adamw import adamw


def supports_lazy_updates(optimizer: Optimizer) -> bool:
    return type(optimizer) in (Adam, AdamW)


class LazyAdamHooks:
    """Hooks for a stock Adam or AdamW. Its state keeps its form, so checkpoints fit either way."""

    def __init__(self, optimizer: Optimizer, tables: Iterable[Tensor]) -> None:
        self.tables = set(tables)
        self._hidden: dict[Tensor, Tensor] = {}
        optimizer.register_step_pre_hook(self._before_step)
        optimizer.register_step_post_hook(self._after_step)

    def _before_step(self, optimizer: Optimizer, args: tuple, kwargs: dict[str, Any]) -> Any:
        # Lightning runs the backward pass inside the step, in its closure.
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        return args[:1], {"closure": partial(self._update_after, closure, optimizer)}

    def _update_after(self, closure: Any, optimizer: Optimizer) -> Any:
        loss, self._hidden = closure() if closure else None, {}
        for group in optimizer.param_groups:
            for table in self.tables.intersection(group["params"]):
                if table.grad is not None:
                    _update_rows(optimizer, group, table, table.grad)
                    self._hidden[table], table.grad = table.grad, None  # so that Adam skips it
        return loss

    def _after_step(self, *_: Any) -> None:
        while self._hidden:
            table, gradient = self._hidden.popitem()
            table.grad = gradient


@torch.no_grad()
def _update_rows(optimizer: Optimizer, group: dict[str, Any], table: Tensor, grad: Tensor) -> None:
    """Gather the rows and their moments, take Adam's own step on them, and put them back."""
    if grad.is_sparse:
        grad = grad.coalesce()
        rows, grad = grad.indices()[0], grad.values()
    else:  # the same update, but finding the rows means reading them all
        rows = grad.any(1).nonzero().squeeze(1)
        grad = grad[rows]

    moments = ["exp_avg_sq", *(["max_exp_avg_sq"] if group["amsgrad"] else [])]
    if not (state := optimizer.state[table]):
        on_device = group["fused"] or group["capturable"]
        state["step"] = torch.zeros((), device=table.device if on_device else "cpu").float()
        state.update({name: torch.zeros_like(table) for name in ["exp_avg", *moments]})

    wholes = [table, *(state[name] for name in moments)]
    weight, square, *largest = parts = [whole.index_select(0, rows) for whole in wholes]
    is_decoupled = isinstance(optimizer, AdamW) or group.get("decoupled_weight_decay")
    step: Any = adamw if is_decoupled else adam
    step(
        *(
            [weight],
            [grad.contiguous()],
            [torch.zeros_like(weight)],
            [square],
            largest,
            [state["step"]],
        ),
        beta1=0.0,
        beta2=group["betas"][1],
        **{key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")},
        **{key: group[key] for key in ("fused", "foreach", "capturable")},
        **{key: getattr(optimizer, key, None) for key in ("grad_scale", "found_inf")},  # of fp16
    )
    for whole, part in zip(wholes, parts, strict=True):
        whole.index_copy_(0, rows, part)
