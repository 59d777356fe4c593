"""Building the callbacks that the config lists, and a callback that divides the CPU cores."""

import os
import socket
import sys
from pathlib import Path

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import (
    BatchSizeFinder,
    EarlyStopping,
    LearningRateFinder,
    ModelCheckpoint,
    ProgressBar,
    TQDMProgressBar,
)

from padless.errors import ConfigError
from padless.shell.config.resolve import Config, group_entries
from padless.shell.task import Task
from padless.system.cores import threads_per_rank
from padless.system.instantiate import build


def callbacks_from_config(task: Task) -> list[L.Callback]:
    """Return the callbacks of the `callbacks` config group, plus a progress bar in a terminal."""
    config = task.config
    callbacks = [
        _build_callback(key, node, task) for key, node in group_entries(config, "callbacks").items()
    ]
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if config["trainer"]["enable_progress_bar"] and sys.stdout.isatty() and not has_bar:
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    if task.checkpoint is not None:
        # A resumed run doesn't search again: its config.yaml has the learning rate that was found.
        return [callback for callback in callbacks if not isinstance(callback, LearningRateFinder)]
    return callbacks


def _build_callback(key: str, node: Config, task: Task) -> L.Callback:
    """Build one callback, check that it suits the run, and point it at the run folder."""
    callback = build(key, node)
    run = task.run
    if not isinstance(callback, L.Callback):
        raise ConfigError(
            f"{key}: {node['_target_']} is not a Lightning callback. Name a subclass of "
            "lightning.Callback"
        )
    if isinstance(callback, BatchSizeFinder):
        raise ConfigError(
            f"{key}: BatchSizeFinder isn't supported, because a resumed run wouldn't know the "
            "batch size that it found. Set the size in the config, such as batching.max_tokens "
            "for the tagger."
        )
    if isinstance(callback, EarlyStopping | ModelCheckpoint):
        task.check_direction(key, callback.monitor, callback.mode)
    if isinstance(callback, ModelCheckpoint) and "://" not in str(callback.dirpath):
        # ModelCheckpoint defaults to the logger's folder, which changes with each resume. Default
        # to the run's checkpoints/ instead, and put a relative `dirpath` inside the run folder.
        folder = node.get("dirpath") or callback.dirpath or run.checkpoint.parent
        callback.dirpath = str((run.folder / Path(folder).expanduser()).resolve())
        if callback.dirpath == str(run.checkpoint.parent.resolve()):
            callback.CHECKPOINT_NAME_LAST = "latest"  # Don't overwrite the run's own last.ckpt.
            if callback.filename in task.reserved_checkpoint_names:
                raise ConfigError(
                    f"{key}.filename: {callback.filename}.ckpt is the run's own checkpoint. "
                    "Choose another filename."
                )
    return callback


class DivideCores(L.Callback):
    """Sets PyTorch's thread count, so that ranks that share CPU cores divide them equally.

    The ranks compare host names and CPU affinities, so this works with any launcher.
    """

    def __init__(self, loader_workers: object) -> None:
        self.loader_workers = loader_workers if isinstance(loader_workers, int) else 0

    def setup(self, trainer: L.Trainer, module: L.LightningModule, stage: str) -> None:
        own_host = socket.gethostname()
        own_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        placements = [(own_host, own_cores)] * trainer.world_size
        if trainer.world_size > 1:
            dist.all_gather_object(placements, placements[0])  # Fills in every rank's placement.
        ranks_sharing = sum(
            1 for host, cores in placements if host == own_host and cores & own_cores
        )
        torch.set_num_threads(threads_per_rank(ranks_sharing, self.loader_workers))
