"""Which devices a `trainer` config means on this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from padless.errors import ConfigError
from padless.shell.cluster import cluster_rank


@dataclass
class Devices:
    accelerator: str  # cpu, cuda or mps
    chosen: int | list[int]  # for this machine: a count, or the numbers of GPUs

    @property
    def count(self) -> int:
        return self.chosen if isinstance(self.chosen, int) else len(self.chosen)


def choose_devices(trainer: Mapping[str, Any]) -> Devices:
    accelerator = trainer["accelerator"]
    wanted: Any = trainer["devices"]
    is_list = isinstance(wanted, list) and wanted and all(type(n) is int for n in wanted)
    if not (is_list or wanted in ("auto", -1) or (type(wanted) is int and wanted > 0)):
        raise ConfigError(
            f"trainer.devices must be a count, a list of GPUs or auto, not {wanted!r}"
        )
    if accelerator not in ("auto", "cpu", "gpu", "cuda", "mps"):
        raise ConfigError(f"trainer.accelerator must be auto, cpu, gpu or mps, not {accelerator!r}")
    if trainer["num_nodes"] > 1 and cluster_rank() is None:
        raise ConfigError("trainer.num_nodes above 1 needs torchrun or srun to start each node")

    gpus = {} if accelerator == "cpu" else _gpus()
    if accelerator == "auto":  # not Apple's GPU, on which PyTorch's packed LSTM can crash
        accelerator = "cuda" if gpus["cuda"] or is_list else "cpu"
    elif accelerator == "gpu":
        accelerator = "mps" if gpus["mps"] else "cuda"

    if accelerator == "cpu":
        if is_list:
            raise ConfigError(f"trainer.devices={wanted} lists GPUs; on the CPU, give a count")
        return Devices("cpu", 1 if wanted in ("auto", -1) else wanted)
    found = gpus[accelerator]
    chosen = max(found, 1) if wanted in ("auto", -1) else wanted
    if (max(wanted) + 1 if is_list else chosen) > found:
        raise ConfigError(
            f"trainer.devices={wanted} asks for more {accelerator.upper()} GPUs than the {found} "
            "that this machine has. Lower it, or set trainer.accelerator=cpu."
        )
    return Devices(accelerator, chosen)


def own_device(trainer: Mapping[str, Any]) -> str:
    """This rank's, before there is a Trainer to ask."""
    devices = choose_devices(trainer)
    if devices.accelerator != "cuda":
        return devices.accelerator
    rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0))) % devices.count
    return f"cuda:{devices.chosen[rank] if isinstance(devices.chosen, list) else rank}"


def _gpus() -> dict[str, int]:
    import torch

    return {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
