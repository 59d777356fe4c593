"""Lightning's Trainer, set up from the `trainer`, `callbacks` and `logger` configs."""

import inspect
import logging
import os
import socket
import warnings

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel

from padless.config.resolve import Config, blaming, build, unknown_key
from padless.cores import threads_per_rank
from padless.errors import ConfigError
from padless.runs import Run
from padless.training.checkpoints import AtomicCheckpointIO
from padless.training.devices import choose_devices, cluster_rank
from padless.training.traffic import LessTraffic

OURS = {
    "callbacks": "use the callbacks group",
    "logger": "use the logger group",
    "default_root_dir": "use hydra.run.dir",
    "plugins": "padless sets the plugins",
    "use_distributed_sampler": "the batch sampler shares out the sentences itself",
    "enable_checkpointing": "every run keeps a checkpoint",
    "reload_dataloaders_every_n_epochs": "batches are mixed anew each epoch anyway",
    "overfit_batches": "give a small file as both data.train and data.val",
}


def make_trainer(config: Config, run: Run, callbacks: list[L.Callback]) -> L.Trainer:
    _quieten_lightning()
    arguments = _checked(config)
    devices = choose_devices(arguments)
    strategy = arguments.pop("strategy", "auto")
    if devices.count * arguments["num_nodes"] > 1 or strategy != "auto":
        # Any value stops Lightning from setting threads itself, which ignores container quotas.
        os.environ.setdefault("OMP_NUM_THREADS", str(threads_per_rank()))
        strategy = _ddp(find_unused=strategy == "ddp_find_unused_parameters_true")
        callbacks = [LessTraffic(), *callbacks]
    callbacks += [build(config, f"callbacks.{name}") for name in _names(config, "callbacks")]
    loggers = [_logger(config, name, run) for name in _names(config, "logger")]
    arguments |= {
        "accelerator": devices.accelerator,
        "devices": devices.chosen,
        "strategy": strategy,
        "plugins": [AtomicCheckpointIO(), _environment()],
        "callbacks": [ShareCores(config["data"]["num_workers"]), *callbacks],
        "logger": loggers,
        "default_root_dir": run.folder,
        "use_distributed_sampler": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,  # `Progress` draws the bar and logs the loss
        "log_every_n_steps": 1,
    }
    with blaming("trainer"):
        return L.Trainer(**{"enable_model_summary": False, **arguments})


class ShareCores(L.Callback):
    """Ranks that may run on the same cores divide them, whoever started those ranks."""

    def __init__(self, loader_workers: int) -> None:
        self.loader_workers = loader_workers

    def setup(self, trainer: L.Trainer, module: L.LightningModule, stage: str) -> None:
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        places = [(socket.gethostname(), affinity)] * trainer.world_size
        if trainer.world_size > 1:
            dist.all_gather_object(places, places[0])
        sharing = sum(
            host == socket.gethostname() and bool(cores & affinity) for host, cores in places
        )
        torch.set_num_threads(threads_per_rank(sharing, self.loader_workers))


def _checked(config: Config) -> Config:
    arguments = dict(config["trainer"])
    known = list(inspect.signature(L.Trainer).parameters)
    for name in arguments:
        if name not in known:
            raise unknown_key(f"trainer.{name}", [f"trainer.{name}" for name in known])
        if name in OURS:
            raise ConfigError(f"trainer.{name} can't be set: {OURS[name]}")
    if arguments.get("strategy", "auto") not in ("auto", "ddp", "ddp_find_unused_parameters_true"):
        raise ConfigError("trainer.strategy must be auto, ddp or ddp_find_unused_parameters_true")
    if arguments["precision"] in ("16-true", "bf16-true"):
        raise ConfigError("trainer.precision: weights stay in fp32, so use bf16-mixed or 16-mixed")
    endless = arguments["max_epochs"] in (-1, None) and arguments.get("max_steps", -1) == -1
    if endless and not config["scheduler"]["_target_"].endswith(".constant"):
        raise ConfigError(
            "the schedule needs trainer.max_epochs or trainer.max_steps; or use scheduler=constant"
        )
    return arguments


def _ddp(find_unused: bool) -> DDPStrategy:
    # Our buffers are constants, so no step needs to send them. PyTorch 2.13 renamed the switch.
    is_new = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    options: Config = {"forward_sync_buffers" if is_new else "broadcast_buffers": False}
    options["bucket_cap_mb"] = 25  # the default, but naming it stops a small first bucket
    return DDPStrategy(find_unused_parameters=find_unused, gradient_as_bucket_view=True, **options)


def _names(config: Config, group: str) -> list[str]:
    return [name for name, node in (config.get(group) or {}).items() if node]


def _logger(config: Config, name: str, run: Run) -> Logger:
    folder = config["logger"][name].get("save_dir")
    return build(config, f"logger.{name}", **({"save_dir": run.folder / folder} if folder else {}))


def _environment() -> ClusterEnvironment:
    if cluster_rank() is None:  # even inside a SLURM job: `launch` has started the ranks
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    return SLURMEnvironment(auto_requeue=False)


def _quieten_lightning() -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)  # banners and tips
    for advice in (
        ".*does not have many workers",  # the collate is too quick to need any
        ".*your dataloader is not resumable",  # the sampler is: it starts at the saved position
        "GPU available but not used",  # only ever because the config says so
        ".*LeafSpec.* is deprecated",  # PyTorch 2.13 says this of Lightning's own code
    ):
        warnings.filterwarnings("ignore", advice)
