"""Gradient clipping that supports sparse gradients, and on a CPU skips needless rescaling."""

from collections.abc import Iterable

import torch
from torch import Tensor


@torch.no_grad()
def clip_norm(weights: Iterable[Tensor], limit: float) -> None:
    """Clip the gradients' total L2 norm to `limit`, as `torch.nn.utils.clip_grad_norm_` does."""
    gradients = _gradient_values(weights)
    if not gradients:
        return
    limit = float(limit)
    if gradients[0].is_cpu:
        norm = torch.stack([flat.dot(flat) for flat in map(torch.flatten, gradients)]).sum().sqrt()
        if norm <= limit:  # CPU only: on a GPU, reading the norm would force a synchronization.
            return
    else:
        norm = torch.nn.utils.get_total_norm(gradients)
    torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))


@torch.no_grad()
def clip_value(weights: Iterable[Tensor], limit: float) -> None:
    """Clamp each gradient to `[-limit, limit]`, as `torch.nn.utils.clip_grad_value_` does."""
    for gradient in _gradient_values(weights):
        gradient.clamp_(-limit, limit)


def _gradient_values(weights: Iterable[Tensor]) -> list[Tensor]:
    """Return the gradients as dense tensors that can be changed in place.

    A sparse gradient is coalesced, which sums its duplicate rows, and gives its `values()`.
    """
    gradients = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.coalesce()
            gradients.append(weight.grad.values())
        elif weight.grad is not None:
            gradients.append(weight.grad)
    return gradients
