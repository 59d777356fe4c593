"""Lightning's Trainer, set up from the `trainer`, `callbacks` and `logger` configs."""

import inspect
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning as L
import torch.distributed as dist
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel

from padless.errors import ConfigError
from padless.nn.device_check import check_device_works
from padless.shell import lightning_internals
from padless.shell.callbacks import DivideCores, callbacks_from_config
from padless.shell.checkpoints import ResumeCheckpoint, SafeCheckpointIO
from padless.shell.cluster import cluster_rank
from padless.shell.config.compose import unknown_key
from padless.shell.config.resolve import Config, group_entries
from padless.shell.devices import choose_devices
from padless.shell.rendezvous import rejoin_process_group
from padless.shell.run_folder import RunFolder
from padless.shell.task import Task
from padless.shell.unused_callbacks import UnusedCallbackWarnings
from padless.system.cores import threads_per_rank
from padless.system.error_context import as_config_error
from padless.system.instantiate import accepts_argument, build

OURS = {
    "callbacks": "use the callbacks group",
    "logger": "use the logger group",
    "default_root_dir": "use hydra.run.dir",
    "plugins": "the run needs its own, to write checkpoints safely and to find its ranks",
}

lightning_refusals = as_config_error(
    "trainer",
    (MisconfigurationException, ValueError, RuntimeError, AttributeError),
    raised_in="lightning",
)


@contextmanager
def trainer_for(
    task: Task, module: L.LightningModule, callbacks: list[L.Callback]
) -> Iterator[L.Trainer]:
    """An ordinary Trainer. Afterwards, the ranks part and Lightning's banners are back."""
    config, run = task.config, task.run
    arguments = _checked(config["trainer"])
    listed = callbacks_from_config(task)
    callbacks = [
        DivideCores(config["data"].get("num_workers")),
        task,
        UnusedCallbackWarnings(),
        *task.callbacks(),
        *callbacks,
        *listed,
        ResumeCheckpoint(run.checkpoint, config["checkpoint_minutes"]),
    ]

    devices, strategy = choose_devices(arguments), arguments.get("strategy", "auto")
    if devices.count * arguments["num_nodes"] > 1 or strategy != "auto":
        lightning_internals.reserve_thread_setting(threads_per_rank())
        strategy = _ddp(strategy == "ddp_find_unused_parameters_true", task.changes_buffers(module))

    environment = _environment()
    has_bar = any(isinstance(each, ProgressBar) for each in listed)
    arguments |= {
        "accelerator": devices.accelerator,
        "devices": devices.chosen,
        "strategy": strategy,
        "plugins": [SafeCheckpointIO(), environment],
        "callbacks": callbacks,
        "logger": [
            _logger(key, node, run) for key, node in group_entries(config, "logger").items()
        ],
        "default_root_dir": run.folder,
        "enable_progress_bar": arguments["enable_progress_bar"] and has_bar,
    }
    arguments.setdefault("enable_model_summary", False)
    arguments.setdefault("enable_autolog_hparams", False)  # `Task` logs the whole config
    with lightning_internals.hide_lightning_messages(
        banners=any(isinstance(c, ModelCheckpoint) and c.verbose for c in listed)
    ):
        with as_config_error("trainer"):
            trainer = L.Trainer(**arguments)
            environment.validate_settings(trainer.num_devices, trainer.num_nodes)
        device = trainer.strategy.root_device
        check_device_works(device, f"the {device} device", "trainer.accelerator=cpu")
        if strategy != "auto":
            rejoin_process_group(device)
        try:
            with _own_wandb_run():
                yield trainer
        finally:  # after a failure, parting could wait for a rank that is gone
            can_part = trainer.state.finished or trainer.world_size == 1
            if strategy != "auto" and dist.is_initialized() and can_part:
                time.sleep(0.1)  # PyTorch 2.6 deadlocks if a gloo thread still wants the GIL
                dist.destroy_process_group()


def _checked(arguments: Config) -> Config:
    known = list(inspect.signature(L.Trainer).parameters)
    for name in arguments:
        if name not in known:
            raise unknown_key(f"trainer.{name}", [f"trainer.{name}" for name in known])
        if name in OURS:
            raise ConfigError(f"trainer.{name} can't be set: {OURS[name]}")
    if not arguments.get("enable_checkpointing", True):
        raise ConfigError("trainer.enable_checkpointing can't be off: resume= needs a checkpoint")
    if arguments.get("strategy", "auto") not in ("auto", "ddp", "ddp_find_unused_parameters_true"):
        raise ConfigError(
            "trainer.strategy must be auto, ddp or ddp_find_unused_parameters_true: a run starts "
            "its ranks itself, and each holds the whole model. For others, use your own Trainer."
        )
    return dict(arguments)


def _ddp(find_unused: bool, sync_buffers: bool) -> DDPStrategy:
    is_new = accepts_argument(
        DistributedDataParallel, "forward_sync_buffers"
    )  # PyTorch 2.13 renamed it.
    options: Config = {"forward_sync_buffers" if is_new else "broadcast_buffers": sync_buffers}
    options["bucket_cap_mb"] = 25  # the default, but naming it stops a small first bucket
    return DDPStrategy(find_unused_parameters=find_unused, gradient_as_bucket_view=True, **options)


def _logger(key: str, node: Config, run: RunFolder) -> Logger:
    folder = node.get("save_dir")
    return build(key, node, {"save_dir": run.folder / folder} if folder else {})


@contextmanager
def _own_wandb_run() -> Iterator[None]:
    """Lightning leaves a W&B run open, and the next job of a sweep would log into it."""

    def current() -> Any:
        return getattr(sys.modules.get("wandb"), "run", None)

    callers, exit_code = current(), 1
    try:
        yield
        exit_code = 0
    finally:
        if (run := current()) not in (None, callers):
            run.finish(exit_code)


def _environment() -> ClusterEnvironment:
    if cluster_rank() is None:  # even inside a SLURM job: `run_ranks` has started the ranks
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    with as_config_error("SLURM"):
        return SLURMEnvironment(auto_requeue=False)
