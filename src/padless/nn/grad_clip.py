"""Gradient clipping that takes sparse gradients too, and on a CPU usually writes nothing."""

from collections.abc import Iterable

import torch
from torch import Tensor


@torch.no_grad()
def clip_norm(weights: Iterable[Tensor], limit: float) -> None:
    """The same as `torch.nn.utils.clip_grad_norm_`."""
    gradients, limit = _gradients(weights), float(limit)
    if gradients[0].is_cpu:
        norm = torch.stack([each.dot(each) for each in map(torch.flatten, gradients)]).sum().sqrt()
        if norm <= limit:  # this test would stall a GPU
            return
    else:
        norm = torch.nn.utils.get_total_norm(gradients)
    torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))


@torch.no_grad()
def clip_value(weights: Iterable[Tensor], limit: float) -> None:
    """The same as `torch.nn.utils.clip_grad_value_`."""
    for gradient in _gradients(weights):
        gradient.clamp_(-limit, limit)


def _gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    """Of a sparse gradient, its rows, after those that stand in it twice are added up."""
    gradients = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.coalesce()
            gradients.append(weight.grad.values())
        elif weight.grad is not None:
            gradients.append(weight.grad)
    return gradients
