"""Gradient clipping that reads each gradient once, and on a CPU usually writes nothing."""

from collections.abc import Iterable

import torch
from torch import Tensor


@torch.no_grad()
def clip_norm(weights: Iterable[Tensor], limit: float) -> None:
    """The same as `torch.nn.utils.clip_grad_norm_`."""
    weights, limit = [weight for weight in weights if weight.grad is not None], float(limit)
    if not weights[0].is_cpu:  # the test below would stall a GPU
        torch.nn.utils.clip_grad_norm_(weights, limit)
        return
    flat = (weight.grad.flatten() for weight in weights if weight.grad is not None)
    norm = torch.stack([gradient.dot(gradient) for gradient in flat]).sum().sqrt()
    if not norm <= limit:
        torch.nn.utils.clip_grads_with_norm_(weights, limit, norm)
