"""Building Lightning's Trainer from the `trainer`, `callbacks` and `logger` config groups."""

import inspect
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning as L
import torch
import torch.distributed as dist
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
from padless.shell.step_callbacks import NoProfiler
from padless.shell.task import Task
from padless.shell.unused_callbacks import UnusedCallbackWarnings
from padless.system.cores import threads_per_rank
from padless.system.error_context import as_config_error
from padless.system.instantiate import accepts_argument, build

# The Trainer's arguments that padless sets itself, each with the advice for a user who sets it.
RESERVED_ARGUMENTS = {
    "callbacks": "use the callbacks config group",
    "logger": "use the logger config group",
    "default_root_dir": "use hydra.run.dir",
    "plugins": "a run needs its own plugins, to write checkpoints safely and to find its ranks",
}

# A context manager that reports Lightning's objections to the Trainer's settings as `ConfigError`s.
trainer_config_errors = as_config_error(
    "trainer",
    (lightning_internals.MisconfigurationException, ValueError, RuntimeError, AttributeError),
    raised_in="lightning",
)


def set_determinism(deterministic: Any) -> None:
    """Apply `trainer.deterministic` as Lightning's Trainer does. None changes nothing."""
    if deterministic and deterministic is not True and deterministic != "warn":
        raise ConfigError(
            f"trainer.deterministic must be true, false or warn, not {deterministic!r}"
        )
    if deterministic is not None:
        torch.use_deterministic_algorithms(bool(deterministic), warn_only=deterministic == "warn")
    if deterministic:
        # Older versions of PyTorch read this only once, at the first matrix product on a GPU.
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"


@contextmanager
def trainer_for(
    task: Task, module: L.LightningModule, callbacks: list[L.Callback]
) -> Iterator[L.Trainer]:
    """Yield an ordinary Trainer for the task, with `callbacks` added to the run's own callbacks.

    Lightning's start-up messages are hidden during the block. Afterwards, any process group is
    destroyed.
    """
    config = task.config
    run = task.run
    arguments = _validated_arguments(config["trainer"])
    configured_callbacks = callbacks_from_config(task)
    callbacks = [
        DivideCores(config["data"].get("num_workers")),
        task,
        UnusedCallbackWarnings(),
        *task.callbacks(),
        *callbacks,
        *configured_callbacks,
        ResumeCheckpoint(run.checkpoint, config["checkpoint_minutes"]),
    ]

    devices = choose_devices(arguments)
    strategy = arguments.get("strategy", "auto")
    uses_ddp = devices.count * arguments["num_nodes"] > 1 or strategy != "auto"
    if uses_ddp:
        lightning_internals.reserve_thread_setting(threads_per_rank())
        strategy = _ddp_strategy(
            find_unused=strategy == "ddp_find_unused_parameters_true",
            sync_buffers=task.changes_buffers(module),
        )

    environment = _cluster_environment()
    has_bar = any(isinstance(callback, ProgressBar) for callback in configured_callbacks)
    arguments |= {
        "accelerator": devices.accelerator,
        "devices": devices.chosen,
        "strategy": strategy,
        "plugins": [SafeCheckpointIO(), environment],
        "callbacks": callbacks,
        "logger": [
            _build_logger(key, node, run) for key, node in group_entries(config, "logger").items()
        ],
        "default_root_dir": run.folder,
        "enable_progress_bar": arguments["enable_progress_bar"] and has_bar,
    }
    arguments["profiler"] = arguments.get("profiler") or NoProfiler()
    arguments.setdefault("enable_model_summary", False)
    arguments.setdefault("enable_autolog_hparams", False)  # `Task` logs the whole config instead.
    # A verbose ModelCheckpoint prints through the same loggers as Lightning's start-up messages.
    is_verbose = any(
        isinstance(callback, ModelCheckpoint) and callback.verbose
        for callback in configured_callbacks
    )
    with lightning_internals.hide_lightning_messages(banners=is_verbose):
        with as_config_error("trainer"):
            trainer = L.Trainer(**arguments)
            environment.validate_settings(trainer.num_devices, trainer.num_nodes)
        device = trainer.strategy.root_device
        check_device_works(device, f"the {device} device", "trainer.accelerator=cpu")
        if uses_ddp:
            rejoin_process_group(device)
        try:
            with _finish_wandb_run():
                yield trainer
        finally:
            # After a failure, destroying the process group could wait for a rank that has died.
            can_destroy = trainer.state.finished or trainer.world_size == 1
            if uses_ddp and dist.is_initialized() and can_destroy:
                time.sleep(0.1)  # PyTorch 2.6 deadlocks here if a gloo thread still needs the GIL.
                dist.destroy_process_group()


def _validated_arguments(arguments: Config) -> Config:
    """Return a copy of the `trainer` config, or raise if a key or a value is unsupported."""
    parameters = list(inspect.signature(L.Trainer).parameters)
    for name in arguments:
        if name not in parameters:
            raise unknown_key(f"trainer.{name}", [f"trainer.{known}" for known in parameters])
        if name in RESERVED_ARGUMENTS:
            raise ConfigError(f"trainer.{name} can't be set: {RESERVED_ARGUMENTS[name]}")
    if not arguments.get("enable_checkpointing", True):
        raise ConfigError("trainer.enable_checkpointing can't be off: resume= needs a checkpoint")
    if arguments.get("strategy", "auto") not in ("auto", "ddp", "ddp_find_unused_parameters_true"):
        raise ConfigError(
            "trainer.strategy must be auto, ddp or ddp_find_unused_parameters_true: a run starts "
            "its own processes, and each holds the whole model. For another strategy, such as "
            "FSDP, use your own Trainer."
        )
    return dict(arguments)


def _ddp_strategy(find_unused: bool, sync_buffers: bool) -> DDPStrategy:
    # PyTorch 2.13 renamed `broadcast_buffers` to `forward_sync_buffers`.
    if accepts_argument(DistributedDataParallel, "forward_sync_buffers"):
        options: Config = {"forward_sync_buffers": sync_buffers}
    else:
        options = {"broadcast_buffers": sync_buffers}
    # 25 is the default, but passing it explicitly stops DDP from making its first bucket smaller.
    options["bucket_cap_mb"] = 25
    return DDPStrategy(find_unused_parameters=find_unused, gradient_as_bucket_view=True, **options)


def _build_logger(key: str, node: Config, run: RunFolder) -> Logger:
    """Build a Lightning logger, and put a relative `save_dir` inside the run folder."""
    folder = node.get("save_dir")
    return build(key, node, {"save_dir": run.folder / folder} if folder else {})


@contextmanager
def _finish_wandb_run() -> Iterator[None]:
    """Finish any Weights & Biases run that was started inside the block.

    Lightning leaves the run open, so the next job of a sweep would log into the same run.
    """

    def current_run() -> Any:
        return getattr(sys.modules.get("wandb"), "run", None)

    callers_run = current_run()
    exit_code = 1
    try:
        yield
        exit_code = 0
    finally:
        run = current_run()
        if run not in (None, callers_run):
            run.finish(exit_code)


def _cluster_environment() -> ClusterEnvironment:
    """Return the plugin that tells Lightning this process's rank, and where the other ranks are."""
    # Without torchrun or srun, `run_ranks` starts the ranks, even inside a SLURM job.
    if cluster_rank() is None:
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    with as_config_error("SLURM"):
        return SLURMEnvironment(auto_requeue=False)
