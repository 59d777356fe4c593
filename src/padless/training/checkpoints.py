"""Checkpoints from which a run continues exactly as if it had never stopped.

One is only ever taken just before an update's first batch, or when training has ended. All that
belongs to earlier batches (the update, validation, early stopping) is then done, so one position
says where to go on.
"""

import io
import signal
import threading
import time
from pathlib import Path
from typing import Any

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.plugins import TorchCheckpointIO

from padless import atomic
from padless.errors import ModelError, Stopped
from padless.storage import check_format
from padless.training.best import refuse_non_finite

FORMAT = 1
AGREE_EVERY = 4  # updates; each agreement between ranks takes about a millisecond


class Checkpoints(L.Callback):
    """Saves each epoch, every few minutes, and on SIGTERM or Ctrl-C."""

    def __init__(
        self, path: Path, minutes: float, position: tuple[int, int], facts: dict[str, Any]
    ) -> None:
        """`facts` are stored too, for a resumed run to compare with its own."""
        self.path, self.minutes, self.position, self.facts = path, minutes, position, facts
        self._signal = 0
        self._handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self._saved_at, self._saved_position = time.monotonic(), self.position
        # On the CPU, so that agreeing doesn't stall a GPU.
        self._group = dist.new_group(backend="gloo") if trainer.world_size > 1 else None
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                self._handlers[number] = signal.signal(number, self._note_signal)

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
        self._restore_handlers()
        if stop := self._agree()[0]:
            raise Stopped(stop)

    def on_exception(self, trainer: L.Trainer, module: Any, exception: BaseException) -> None:
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _agree(self) -> list[int]:
        """Has any rank had a signal, and is a checkpoint due? All must act at the same step."""
        flags = [self._signal, int(time.monotonic() - self._saved_at >= 60 * self.minutes)]
        if self._group is None:
            return flags
        shared = torch.tensor(flags)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self._group)
        return shared.tolist()

    def _save(self, trainer: L.Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)  # with the optimizer's state
        self._saved_at, self._saved_position = time.monotonic(), self.position

    def on_save_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        refuse_non_finite(checkpoint["state_dict"])
        epoch, batch = self.position
        checkpoint["epoch"] = epoch
        checkpoint["padless"] = {"format": FORMAT, "position": self.position, **self.facts}

        # Lightning's counters depend on the hook that saves, and some of their states resume by
        # skipping an epoch. So they are set to say plainly: `epoch` is yet to begin, at `batch`.
        loop = checkpoint["loops"]["fit_loop"]
        batches = loop["epoch_loop.batch_progress"]
        batches["is_last_batch"] = False
        for counter, value in [
            (loop["epoch_progress"]["total"], epoch),
            (loop["epoch_progress"]["current"], epoch),
            (batches["total"], epoch * trainer.num_training_batches + batch),
            (batches["current"], batch),
        ]:
            counter.update(dict.fromkeys(counter, value))
        for counter in loop["epoch_progress"].values():
            counter["ready"] += batch > 0  # or Lightning would count the batches from 0 again

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        """Lightning would bring back the old patience, and forget that it had run out."""
        for stopper in trainer.early_stopping_callbacks:
            if state := checkpoint["callbacks"].get(stopper.state_key):
                state["patience"] = stopper.patience
                trainer.should_stop |= state["wait_count"] >= max(stopper.patience, 1)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages a checkpoint in the temporary folder, and a copy from there can tear."""

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        atomic.write_bytes(Path(path), content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["padless"]["format"]
    except Exception as error:  # a damaged archive fails in many ways
        raise ModelError(f"{path} is damaged, or is not a padless checkpoint") from error
    check_format(path, version, FORMAT)
    return checkpoint
