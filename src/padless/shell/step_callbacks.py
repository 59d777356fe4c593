"""All that the shell does in every training step: add up the loss, and see if it is time to save.

`Progress` and `Checkpoints` extend these two callbacks with what happens less often.
"""

import math
import time
from typing import Any

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import Checkpoint

from padless.errors import PadlessError, Stopped

AGREE_EVERY = 4  # updates; each agreement between ranks takes about a millisecond


class LossTracker(L.Callback):
    """Adds up the loss that each step returns. It is seldom read, because that stalls a GPU."""

    takes_sparse_gradients = True
    unit = "loss_count"  # The loss is averaged over this count: here, that of the batches.
    counted: tuple[str, ...] = ("loss_count",)

    def __init__(self) -> None:
        self.totals = dict.fromkeys([*self.counted, "seconds"], 0.0)
        self.epochs: list[dict[str, float]] = []  # each one's loss, and what was logged in it
        self.steps: dict[int, float] = {}  # the mean loss since the step listed before
        self._sums: list[Any] = []  # those of `count`, since they were last read
        self._since, self._step, self._has_no_row = time.perf_counter(), 0, False

    def count(self, module: Any, outputs: Any, batch: Any, batch_idx: int) -> list[Any]:
        """Return a step's summed loss, and then a number for each name in `counted`."""
        loss = outputs.get("loss") if outputs else None
        if not isinstance(loss, torch.Tensor):
            return [0.0, 0]
        # Lightning has divided the loss by the number of accumulated batches.
        return [loss.detach().float().mean() * module.trainer.accumulate_grad_batches, 1]

    def log_row(self, module: Any, loss: float | None = None) -> None:
        """Add to the row that Lightning is about to log. At an epoch's end, `loss` is given."""

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        counts = self.count(module, outputs, batch, batch_idx)
        self._sums = [a + b for a, b in zip(self._sums, counts, strict=False)] or counts
        if trainer.global_step != self._step:  # Otherwise the gradients are still accumulating.
            self._step = trainer.global_step
            self._has_no_row = self._step % trainer.log_every_n_steps > 0
            if not self._has_no_row:
                self.read_sums(trainer)
                self.log_row(module)

    def read_sums(self, trainer: L.Trainer) -> None:
        """Add up what all ranks have done since the last time. Every rank must call this."""
        if not self._sums:
            return
        sums, self._sums = [float(each) for each in self._sums], []
        if trainer.world_size > 1:
            mine = torch.tensor(sums, dtype=torch.float64, device=trainer.strategy.root_device)
            sums = trainer.strategy.reduce(mine, reduce_op="sum").tolist()
        loss, *counts = sums
        if not math.isfinite(loss):
            raise PadlessError(
                f"the loss is not finite ({loss}) by step {trainer.global_step}. "
                "Lower the learning rate, or set trainer.gradient_clip_val."
            )

        now = time.perf_counter()
        for name, amount in zip(self.totals, [*counts, now - self._since], strict=True):
            self.totals[name] += amount
        self._since = now
        self.epochs[-1]["loss_sum"] += loss
        self.epochs[-1][self.unit] += counts[0]
        if counts[0]:
            self.steps[trainer.global_step] = loss / counts[0]


class SaveTimer(Checkpoint):
    """Saves each epoch, every few minutes, and after SIGTERM or Ctrl-C.

    It saves only just before an update's first batch. All that belongs to earlier batches (the
    update, validation, early stopping) is then done, so one position says where to go on.
    Lightning calls a `Checkpoint` after all other callbacks, so their work is saved too.
    """

    takes_sparse_gradients = True

    def __init__(self, minutes: float) -> None:
        self.minutes = minutes
        self.position = self._saved_position = (0, 0)  # the epoch and the batch that come next
        self._saved_at, self._signal = time.monotonic(), 0
        self._group: Any = None  # the ranks, if there are several

    def save(self, trainer: L.Trainer) -> None:
        raise NotImplementedError

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        every = AGREE_EVERY if trainer.world_size > 1 else 1
        if batch_idx % (every * trainer.accumulate_grad_batches):
            return
        stop, overdue = self.agree()
        if stop or ((overdue or batch_idx == 0) and self.position != self._saved_position):
            self.save(trainer)
        if stop:
            raise Stopped(stop)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches:
            self.position = trainer.current_epoch + 1, 0
        elif (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.position = trainer.current_epoch, batch_idx + 1

    def agree(self) -> list[int]:
        """Return any rank's signal, and 1 if a checkpoint is due. All must act at the same step."""
        flags = [self._signal, int(time.monotonic() - self._saved_at >= 60 * self.minutes)]
        if self._group is None:
            return flags
        shared = torch.tensor(flags)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self._group)
        return shared.tolist()
