"""Seeding only the random generators that a step uses."""

import pytest
import torch

from padless.nn.seeding import seed_torch


@pytest.mark.parametrize(("device", "expected"), [("cpu", []), ("cuda", [5]), ("mps", [5])])
def test_only_the_cpu_and_the_device_in_use_are_seeded(device, expected, monkeypatch):
    expected_number = torch.rand((), generator=torch.Generator().manual_seed(5))
    seeds = {"cuda": [], "mps": []}
    for name, seen in seeds.items():
        monkeypatch.setattr(getattr(torch, name), "manual_seed", seen.append)
    monkeypatch.delattr(torch, "manual_seed")
    seed_torch(5, torch.device(device))
    assert seeds.pop(device, []) == expected and not any(seeds.values())
    assert torch.rand(()) == expected_number
