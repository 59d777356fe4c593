"""Resolving `trainer.accelerator` and `trainer.devices` to the devices of this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from padless.errors import ConfigError
from padless.shell.cluster import cluster_rank


@dataclass
class Devices:
    """The devices that a run uses on this machine."""

    accelerator: str  # cpu, cuda or mps
    chosen: int | list[int]  # a number of devices, or a list of GPU indices

    @property
    def count(self) -> int:
        return self.chosen if isinstance(self.chosen, int) else len(self.chosen)


def choose_devices(trainer_config: Mapping[str, Any]) -> Devices:
    """Return the devices that the config asks for, or raise if this machine doesn't have them."""
    accelerator = trainer_config["accelerator"]
    requested: Any = trainer_config["devices"]
    is_auto = requested in ("auto", -1)
    is_count = type(requested) is int and requested > 0
    is_list = isinstance(requested, list) and {type(index) for index in requested} == {int}
    if not (is_list or is_auto or is_count):
        raise ConfigError(
            f"trainer.devices must be a count, a list of GPUs or auto, not {requested!r}"
        )
    if accelerator not in ("auto", "cpu", "gpu", "cuda", "mps"):
        raise ConfigError(f"trainer.accelerator must be auto, cpu, gpu or mps, not {accelerator!r}")
    if trainer_config["num_nodes"] > 1 and cluster_rank() is None:
        raise ConfigError("trainer.num_nodes above 1 needs torchrun or srun to start each node")

    gpu_counts = {} if accelerator == "cpu" else _gpus()
    if accelerator == "auto":  # Never choose Apple's GPU, where PyTorch's packed LSTM can crash.
        accelerator = "cuda" if gpu_counts["cuda"] or is_list else "cpu"
    elif accelerator == "gpu":
        accelerator = "mps" if gpu_counts["mps"] else "cuda"

    if accelerator == "cpu":
        if is_list:
            raise ConfigError(
                f"trainer.devices={requested} lists GPUs; on the CPU, give a count, such as "
                "trainer.devices=2"
            )
        return Devices("cpu", 1 if is_auto else requested)
    available = gpu_counts[accelerator]
    chosen = max(available, 1) if is_auto else requested
    needed = max(requested) + 1 if is_list else chosen
    if needed > available:
        raise ConfigError(
            f"trainer.devices={requested} asks for more {accelerator.upper()} GPUs than the "
            f"{available} that this machine has. Lower it, or set trainer.accelerator=cpu."
        )
    return Devices(accelerator, chosen)


def rank_device(trainer_config: Mapping[str, Any]) -> str:
    """Return this rank's device, such as "cuda:1", for use before the Trainer exists."""
    devices = choose_devices(trainer_config)
    if devices.accelerator != "cuda":
        return devices.accelerator
    local_rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
    index = local_rank % devices.count
    if isinstance(devices.chosen, list):
        index = devices.chosen[index]
    return f"cuda:{index}"


def _gpus() -> dict[str, int]:
    """Return the number of GPUs of each type. This is slow, as it imports PyTorch."""
    import torch

    return {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
