"""Random numbers that depend only on the run's seed and position, so that resuming is exact."""

import random
from typing import Any

import lightning as L
import numpy as np
import torch

from padless.shell import internals

EPOCH_START, BATCH_START, BATCH_END = range(3)


class StepSeeds(L.Callback):
    """Seeds Python, NumPy and PyTorch before the loader shuffles, and around each training step.

    With `skip`, a run that resumes in mid-epoch loads and drops the batches that it has had.
    """

    def __init__(self, seed: int, skip: bool) -> None:
        self.seed, self.skip = seed, skip
        self._batch, self._is_first_epoch = 0, True  # `_batch` is the one that comes next.

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self._batch = checkpoint.get("padless", {}).get("position", (0, 0))[1]

    def on_train_epoch_start(self, trainer: L.Trainer, module: Any) -> None:
        self._set(trainer, EPOCH_START)  # the same on all ranks, which may shuffle and then split
        if self._is_first_epoch and self.skip:
            internals.restart_loader(trainer, self._batch)
        if self._is_first_epoch and self._batch:
            self._set(trainer, BATCH_END, trainer.global_rank, self._batch)
        self._is_first_epoch = False

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        self._set(trainer, BATCH_START, trainer.global_rank, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._batch = batch_idx + 1
        self._set(trainer, BATCH_END, trainer.global_rank, self._batch)  # for loading the next

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        self._set(trainer, BATCH_END, trainer.global_rank, self._batch)

    def _set(self, trainer: L.Trainer, *moment: int) -> None:
        seed = hash((self.seed, trainer.current_epoch, *moment)) % 2**32
        random.seed(seed)
        np.random.seed(seed)
        if trainer.strategy.root_device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times as slow.
        else:
            torch.manual_seed(seed)
