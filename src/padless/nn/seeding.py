"""Seeding PyTorch quickly enough to do it in every training step."""

import torch


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed PyTorch's generators for the CPU and for `device`, which must be the current device.

    `torch.manual_seed` also seeds every other kind of device, and is 100 times as slow.
    """
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        getattr(torch, device.type).manual_seed(seed)
    elif device.type != "cpu":
        torch.manual_seed(seed)
