"""Lazy Adam: each step updates only those rows of an embedding table that have a gradient.

Plain Adam updates every row in every step, because momentum spreads a gradient over the following
steps. Here a row gets its whole update at once, with no momentum (`beta1=0`), and is then left
alone, without weight decay, until it has a gradient again. So the cost of a step doesn't grow with
the vocabulary. Keeping momentum but applying it only in those steps would move a rare word a tenth
as far as Adam does, and short runs would lose accuracy.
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
    """Return True for exactly Adam or AdamW. A subclass may have a different update rule."""
    return type(optimizer) in (Adam, AdamW)


class LazyAdamHooks:
    """Step hooks that make PyTorch's Adam or AdamW update the embedding `tables` lazily.

    The optimizer's state keeps its usual keys and shapes, so a checkpoint loads with or without
    these hooks.
    """

    def __init__(self, optimizer: Optimizer, tables: Iterable[Tensor]) -> None:
        self.tables = set(tables)
        # Each table's gradient is kept here while Adam steps, so that Adam skips the table.
        self._stashed_grads: dict[Tensor, Tensor] = {}
        optimizer.register_step_pre_hook(self._wrap_closure)
        optimizer.register_step_post_hook(self._restore_grads)

    def _wrap_closure(self, optimizer: Optimizer, args: tuple, kwargs: dict[str, Any]) -> Any:
        """Return new arguments for `optimizer.step`, whose closure also updates the tables."""
        # Lightning runs the backward pass inside the closure, so there are no gradients yet.
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        return args[:1], {"closure": partial(self._run_closure_and_update, closure, optimizer)}

    def _run_closure_and_update(self, closure: Any, optimizer: Optimizer) -> Any:
        """Call the original closure, update the tables, and return the closure's loss."""
        loss = closure() if closure else None
        self._stashed_grads = {}
        for group in optimizer.param_groups:
            for table in self.tables.intersection(group["params"]):
                if table.grad is not None:
                    _update_rows(optimizer, group, table, table.grad)
                    # Adam skips a parameter with no gradient, so the table isn't updated twice.
                    self._stashed_grads[table] = table.grad
                    table.grad = None
        return loss

    def _restore_grads(self, *_: Any) -> None:
        while self._stashed_grads:
            table, gradient = self._stashed_grads.popitem()
            table.grad = gradient


@torch.no_grad()
def _update_rows(optimizer: Optimizer, group: dict[str, Any], table: Tensor, grad: Tensor) -> None:
    """Gather the rows with a gradient, run PyTorch's Adam step on them, and write them back."""
    if grad.is_sparse:
        grad = grad.coalesce()
        rows = grad.indices()[0]
        grad = grad.values()
    else:  # A dense gradient gets the same update, but finding its nonzero rows reads all rows.
        rows = grad.any(1).nonzero().squeeze(1)
        grad = grad[rows]

    second_moments = ["exp_avg_sq", "max_exp_avg_sq"] if group["amsgrad"] else ["exp_avg_sq"]
    state = optimizer.state[table]
    if not state:  # Create the state as Adam would. `exp_avg` is there only for checkpoints.
        on_device = group["fused"] or group["capturable"]
        state["step"] = torch.zeros((), device=table.device if on_device else "cpu").float()
        state.update({name: torch.zeros_like(table) for name in ["exp_avg", *second_moments]})

    full_tensors = [table, *(state[name] for name in second_moments)]
    gathered = [tensor.index_select(0, rows) for tensor in full_tensors]
    weight, exp_avg_sq, *max_exp_avg_sqs = gathered  # The last list is empty without amsgrad.
    is_decoupled = isinstance(optimizer, AdamW) or group.get("decoupled_weight_decay")
    adam_step: Any = adamw if is_decoupled else adam
    adam_step(
        [weight],
        [grad.contiguous()],
        [torch.zeros_like(weight)],  # exp_avg, whose old value doesn't matter when beta1 is 0
        [exp_avg_sq],
        max_exp_avg_sqs,
        [state["step"]],
        beta1=0.0,
        beta2=group["betas"][1],
        **{key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")},
        **{key: group[key] for key in ("fused", "foreach", "capturable")},
        # In fp16 training, the GradScaler sets these two attributes on a fused optimizer.
        **{key: getattr(optimizer, key, None) for key in ("grad_scale", "found_inf")},
    )
    for tensor, updated_rows in zip(full_tensors, gathered, strict=True):
        tensor.index_copy_(0, rows, updated_rows)
