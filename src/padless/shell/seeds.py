"""A callback that seeds every training step, so that resuming a run is exact."""

import random
from functools import partial
from typing import Any

import lightning as L
import numpy as np

from padless.nn.seeding import seed_torch
from padless.shell import lightning_internals

EPOCH_START, BATCH_START, BATCH_END = range(3)  # Each of these points gets a different seed.


class StepSeeds(L.Callback):
    """Seeds Python, NumPy and PyTorch before the DataLoader shuffles, and around each step.

    A seed depends only on the run's seed, the epoch, the rank and the batch index, so checkpoints
    need no random state. With `skip_seen_batches`, a run that resumes in mid-epoch loads and
    discards the batches that it has already trained on.
    """

    def __init__(self, seed: int, skip_seen_batches: bool) -> None:
        self.seed = seed
        self.skip_seen_batches = skip_seen_batches
        self._last_batch_idx = -1
        self._is_first_epoch = True

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        _, next_batch_idx = checkpoint.get("padless", {}).get("position", (0, 0))
        self._last_batch_idx = next_batch_idx - 1

    def on_train_epoch_start(self, trainer: L.Trainer, module: Any) -> None:
        # All ranks get the same seed here, as each may shuffle the data and then take its share.
        self._set_seed(trainer, EPOCH_START)
        if self._is_first_epoch and self.skip_seen_batches:
            lightning_internals.restart_loader(
                trainer, self._last_batch_idx + 1, partial(self._after_batch, trainer)
            )
        self._is_first_epoch = False

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        self._set_seed(trainer, BATCH_START, trainer.global_rank, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._after_batch(trainer, batch_idx)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        # Seed again, so that random numbers drawn in validation don't affect the next batch.
        self._after_batch(trainer, self._last_batch_idx)

    def _after_batch(self, trainer: L.Trainer, batch_idx: int) -> None:
        """Set the seed under which the DataLoader loads the next batch."""
        self._last_batch_idx = batch_idx
        self._set_seed(trainer, BATCH_END, trainer.global_rank, batch_idx)

    def _set_seed(self, trainer: L.Trainer, *position: int) -> None:
        """Seed all three libraries from the run's seed, the epoch and `position` in the epoch."""
        seed = hash((self.seed, trainer.current_epoch, *position)) % 2**32
        random.seed(seed)
        np.random.seed(seed)
        seed_torch(seed, trainer.strategy.root_device)
