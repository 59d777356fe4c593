"""The callbacks that a run's config lists, and those that tie a Trainer to the run."""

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
    config, resuming = task.config, task.checkpoint is not None
    callbacks = [
        _built(key, node, task) for key, node in group_entries(config, "callbacks").items()
    ]
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if config["trainer"]["enable_progress_bar"] and sys.stdout.isatty() and not has_bar:
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    # The rate that was found is in config.yaml by now.
    return [each for each in callbacks if not (resuming and isinstance(each, LearningRateFinder))]


def _built(key: str, node: Config, task: Task) -> L.Callback:
    callback, run = build(key, node), task.run
    if not isinstance(callback, L.Callback):
        raise ConfigError(f"{key}: {node['_target_']} is not a Lightning callback")
    if isinstance(callback, BatchSizeFinder):
        raise ConfigError(
            f"{key}: resume= couldn't know the batch size that it finds. "
            "Set the size in the config, such as batching.max_tokens for the tagger."
        )
    if isinstance(callback, EarlyStopping | ModelCheckpoint):
        task.check_direction(key, callback.monitor, callback.mode)
    if isinstance(callback, ModelCheckpoint) and "://" not in str(callback.dirpath):
        # Its default folder is the logger's, which is new after each resume.
        folder = node.get("dirpath") or callback.dirpath or run.checkpoint.parent
        callback.dirpath = str((run.folder / Path(folder).expanduser()).resolve())
        if callback.dirpath == str(run.checkpoint.parent.resolve()):
            callback.CHECKPOINT_NAME_LAST = "latest"  # last.ckpt is the one that resume= needs
            if callback.filename in task.own_checkpoints:
                raise ConfigError(
                    f"{key}.filename: {callback.filename}.ckpt is the run's own checkpoint"
                )
    return callback


class DivideCores(L.Callback):
    """Ranks that may run on the same cores divide them, whoever started those ranks."""

    def __init__(self, loader_workers: object) -> None:
        self.loader_workers = loader_workers if isinstance(loader_workers, int) else 0

    def setup(self, trainer: L.Trainer, module: L.LightningModule, stage: str) -> None:
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        places = [(socket.gethostname(), affinity)] * trainer.world_size
        if trainer.world_size > 1:
            dist.all_gather_object(places, places[0])
        sharing = sum(
            host == socket.gethostname() and bool(cores & affinity) for host, cores in places
        )
        torch.set_num_threads(threads_per_rank(sharing, self.loader_workers))
