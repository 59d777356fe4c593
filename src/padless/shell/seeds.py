"""Random numbers that depend only on the run's seed and position, so that resuming is exact."""

import random
from functools import partial
from typing import Any

import lightning as L
import numpy as np
import torch

from padless.shell import lightning_internals

EPOCH_START, BATCH_START, BATCH_END = range(3)


class StepSeeds(L.Callback):
    """Seeds Python, NumPy and PyTorch before the loader shuffles, and around each training step.

    With `skip`, a run that resumes in mid-epoch loads and drops the batches that it has had.
    """

    def __init__(self, seed: int, skip: bool) -> None:
        self.seed, self.skip = seed, skip
        self._last, self._is_first_epoch = -1, True  # `_last` is the latest batch's index.

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self._last = checkpoint.get("padless", {}).get("position", (0, 0))[1] - 1

    def on_train_epoch_start(self, trainer: L.Trainer, module: Any) -> None:
        self._set(trainer, EPOCH_START)  # the same on all ranks, which may shuffle and then split
        if self._is_first_epoch and self.skip:
            lightning_internals.restart_loader(
                trainer, self._last + 1, partial(self._after_batch, trainer)
            )
        self._is_first_epoch = False

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        self._set(trainer, BATCH_START, trainer.global_rank, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._after_batch(trainer, batch_idx)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        self._after_batch(trainer, self._last)

    def _after_batch(self, trainer: L.Trainer, batch_idx: int) -> None:
        """Seed the loading of the next batch."""
        self._last = batch_idx
        self._set(trainer, BATCH_END, trainer.global_rank, batch_idx)

    def _set(self, trainer: L.Trainer, *moment: int) -> None:
        seed = hash((self.seed, trainer.current_epoch, *moment)) % 2**32
        random.seed(seed)
        np.random.seed(seed)
        if trainer.strategy.root_device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times as slow.
        else:
            torch.manual_seed(seed)
