"""Checkpoints from which a run continues exactly as if it had never stopped.

One is only ever taken just before an update's first batch, or when training has ended. All that
belongs to earlier batches (the update, validation, early stopping) is then done, so one position
says where to go on.
"""

import io
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from padless.errors import Stopped
from padless.shell import internals
from padless.shell.best import refuse_non_finite
from padless.system import atomic
from padless.system.signals import STOPS, handling_stops

AGREE_EVERY = 4  # updates; each agreement between ranks takes about a millisecond


class Checkpoints(Checkpoint):
    """Saves each epoch, every few minutes, and on SIGTERM or Ctrl-C.

    Lightning calls a `Checkpoint` after all other callbacks, so their work is in it.
    """

    takes_sparse_gradients = True

    def __init__(self, path: Path, minutes: float) -> None:
        self.path, self.minutes = path, minutes
        self.position = (0, 0)  # the epoch and the batch that come next
        self._signal = 0
        self._saving = False
        self._handlers = ExitStack()

    def setup(self, trainer: Any, module: L.LightningModule, stage: str) -> None:
        trainer.datamodule.worker_init_fn = _ignore_stops
        internals.skip_sigterm_broadcast(trainer)

    def on_train_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self._saved_at, self._saved_position = time.monotonic(), self.position
        # On the CPU, so that agreeing doesn't stall a GPU.
        self._group = dist.new_group(backend="gloo") if trainer.world_size > 1 else None
        self._handlers.enter_context(handling_stops(self._note_signal))

    def _note_signal(self, number: int, frame: Any) -> None:
        if number == self._signal == signal.SIGINT:
            raise Stopped(number)  # a second Ctrl-C doesn't wait
        self._signal = number

    def on_train_batch_start(
        self, trainer: L.Trainer, module: L.LightningModule, batch: Any, batch_idx: int
    ) -> None:
        every = AGREE_EVERY if trainer.world_size > 1 else 1
        if batch_idx % (every * trainer.accumulate_grad_batches):
            return
        stop, overdue = self._agree()
        if stop or ((overdue or batch_idx == 0) and self.position != self._saved_position):
            self._save(trainer)
        if stop:
            raise Stopped(stop)

    def on_train_batch_end(
        self,
        trainer: L.Trainer,
        module: L.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        if batch_idx + 1 == trainer.num_training_batches:
            self.position = trainer.current_epoch + 1, 0
        elif (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.position = trainer.current_epoch, batch_idx + 1

    def on_train_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self._save(trainer)
        self._handlers.close()
        if stop := self._agree()[0]:
            raise Stopped(stop)

    def on_exception(self, trainer: L.Trainer, module: Any, exception: BaseException) -> None:
        self._handlers.close()

    def _agree(self) -> list[int]:
        """Has any rank had a signal, and is a checkpoint due? All must act at the same step."""
        flags = [self._signal, int(time.monotonic() - self._saved_at >= 60 * self.minutes)]
        if self._group is None:
            return flags
        shared = torch.tensor(flags)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self._group)
        return shared.tolist()

    def _save(self, trainer: L.Trainer) -> None:
        self._saving = True
        trainer.save_checkpoint(self.path, weights_only=False)  # with the optimizer's state
        self._saving = False
        self._saved_at, self._saved_position = time.monotonic(), self.position

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        if not self._saving:  # ModelCheckpoint saves at other moments
            return
        refuse_non_finite(checkpoint["state_dict"])
        internals.go_on_at(checkpoint, *self.position, trainer.num_training_batches)
        checkpoint["padless"] = {
            "position": self.position,
            "data": fingerprints(trainer.datamodule),
            "ranks": trainer.world_size,
        }

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        self.position = checkpoint["padless"].get("position", self.position)
        trainer.datamodule.load_state_dict({"position": self.position})
        internals.keep_patience(trainer, checkpoint)


def fingerprints(data: Any) -> dict[str, str]:
    """By these, a resumed run knows that its sentences are the same."""
    return {name: split.corpus.fingerprint for name, split in data.splits.items()}


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages a checkpoint in the temporary folder, and a copy from there can tear."""

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        content = io.BytesIO()
        torch.save(checkpoint, content)
        return atomic.write_bytes(Path(path), content.getbuffer())


def _ignore_stops(worker: int) -> None:
    """Ctrl-C reaches loader workers too, but the trainer needs them until it has saved."""
    for kind in STOPS:
        signal.signal(kind, signal.SIG_IGN)
