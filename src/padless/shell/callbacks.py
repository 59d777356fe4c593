"""The callbacks that a run's config lists, and those that tie a Trainer to the run."""

import os
import socket
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from padless.shell.config.resolve import Config, entries
from padless.shell.folder import Job, RunFolder
from padless.system.cores import threads_per_rank
from padless.system.targets import build
from padless.tagging.saved.score_names import check_direction


def listed_callbacks(config: Config, run: RunFolder, resuming: bool) -> list[L.Callback]:
    callbacks = [_built(key, node, run) for key, node in entries(config, "callbacks").items()]
    for key, node in entries(config, "callbacks").items():
        rate, rates = config.get("transformer", {}).get("lr"), node.get("swa_lrs", [])
        if rate and not isinstance(rates, list):
            raise ConfigError(
                f"SWA would replace transformer.lr. Give a rate for each group, with the "
                f"transformer's last: '{key}.swa_lrs=[{rates},{rate}]'"
            )
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if config["trainer"]["enable_progress_bar"] and sys.stdout.isatty() and not has_bar:
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    # The rate that was found is in config.yaml by now.
    return [each for each in callbacks if not (resuming and isinstance(each, LearningRateFinder))]


def _built(key: str, node: Config, run: RunFolder) -> L.Callback:
    callback = build(key, node)
    if not isinstance(callback, L.Callback):
        raise ConfigError(f"{key}: {node['_target_']} is not a Lightning callback")
    if isinstance(callback, BatchSizeFinder):
        raise ConfigError(f"{key}: there is no batch_size to find. Set batching.max_tokens.")
    if isinstance(callback, EarlyStopping | ModelCheckpoint):
        check_direction(key, callback.monitor, callback.mode)
    if isinstance(callback, ModelCheckpoint) and "://" not in str(callback.dirpath):
        # Its default folder is the logger's, which is new after each resume.
        folder = node.get("dirpath") or callback.dirpath or run.checkpoint.parent
        callback.dirpath = str((run.folder / Path(folder).expanduser()).resolve())
        if callback.dirpath == str(run.checkpoint.parent.resolve()):
            callback.CHECKPOINT_NAME_LAST = "latest"  # last.ckpt is the one that resume= needs
            if callback.filename == run.checkpoint.stem:
                raise ConfigError(f"{key}.filename: last.ckpt is the run's own checkpoint")
    return callback


class Record(L.Callback):
    """Writes the config and the model's description, once Lightning has accepted the run."""

    def __init__(self, job: Job, resuming: bool) -> None:
        self.job, self.resuming = job, resuming

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        config, run = self.job.config, self.job.run
        if module.hparams["lr"] is not None:
            # LearningRateFinder may have chosen it.
            config["optimizer"]["lr"] = module.hparams["lr"]
        if trainer.is_global_zero:
            run.begin(self.job)
            if not self.resuming:
                module.blueprint.save(run.model)
            replace(module.card, scores={}).write(run.model, module.blueprint)
            for logger in trainer.loggers:
                logger.log_hyperparams(config)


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
