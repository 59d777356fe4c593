"""The callbacks that run in every training step: one sums the loss, and one decides when to save.

`Progress` and `ResumeCheckpoint` subclass these two, and add the work that happens less often.
"""

import math
import time
from contextlib import nullcontext
from typing import Any

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.profilers import PassThroughProfiler

from padless.errors import PadlessError, Stopped

# With several ranks, check for a stop or a due checkpoint only once in this many optimizer steps,
# because each check is an all-reduce that takes about a millisecond.
SYNC_EVERY = 4


class NoProfiler(PassThroughProfiler):
    """Does nothing, as Lightning's default profiler does, but without starting a generator.

    Lightning enters the profiler around every hook of every callback: some 70 times in each step.
    """

    def profile(self, action_name: str) -> Any:
        return nullcontext(action_name)


class LossTracker(L.Callback):
    """Sums the losses that `training_step` returns, and measures the training time.

    The sum stays a tensor between logging steps, because reading its value stalls a GPU.
    """

    # This callback reads no gradient. Without this flag, the tagger would assume that it might, and
    # would use dense embedding gradients, which are slower than sparse ones.
    takes_sparse_gradients = True
    # The names of the counts that `count` returns after the loss. A subclass may count tokens.
    counted: tuple[str, ...] = ("loss_count",)
    # The first of those names. The mean loss is the sum divided by this count: here, of batches.
    unit = "loss_count"

    def __init__(self) -> None:
        self.totals = dict.fromkeys([*self.counted, "seconds"], 0.0)  # over the whole run
        self.epochs: list[dict[str, float]] = []  # each epoch's summed loss and logged metrics
        self.steps: dict[int, float] = {}  # step -> the mean loss since the previous entry
        self._sums: list[Any] = []  # the results of `count`, summed since the last `flush_sums`
        self._timer_start = time.perf_counter()
        self._step = 0  # the latest `global_step`
        self._step_is_unlogged = False

    def count(self, module: Any, outputs: Any, batch: Any, batch_idx: int) -> list[Any]:
        """Return a step's summed loss, followed by one number for each name in `counted`."""
        loss = outputs.get("loss") if outputs else None
        if not isinstance(loss, torch.Tensor):
            return [0.0, 0]
        # Lightning has divided the loss by the number of accumulated batches, so undo that.
        return [loss.detach().float().mean() * module.trainer.accumulate_grad_batches, 1]

    def log_row(self, module: Any, loss: float | None = None) -> None:
        """A hook for subclasses to log more values, at each logging step and at an epoch's end.

        `loss` is given only at an epoch's end.
        """

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        counts = self.count(module, outputs, batch, batch_idx)
        if self._sums:
            self._sums = [total + new for total, new in zip(self._sums, counts, strict=False)]
        else:
            self._sums = counts
        if trainer.global_step != self._step:  # Otherwise the gradients are still accumulating.
            self._step = trainer.global_step
            self._step_is_unlogged = self._step % trainer.log_every_n_steps > 0
            if not self._step_is_unlogged:
                self.flush_sums(trainer)
                self.log_row(module)

    def flush_sums(self, trainer: L.Trainer) -> None:
        """Add all ranks' pending sums to the history. Every rank must call this method together."""
        if not self._sums:
            return
        sums = [float(value) for value in self._sums]
        self._sums = []
        if trainer.world_size > 1:
            local = torch.tensor(sums, dtype=torch.float64, device=trainer.strategy.root_device)
            sums = trainer.strategy.reduce(local, reduce_op="sum").tolist()
        loss, *counts = sums
        if not math.isfinite(loss):
            raise PadlessError(
                f"the loss is not finite ({loss}) by step {trainer.global_step}. "
                "Lower the learning rate, or set trainer.gradient_clip_val."
            )

        now = time.perf_counter()
        for name, amount in zip(self.totals, [*counts, now - self._timer_start], strict=True):
            self.totals[name] += amount
        self._timer_start = now
        self.epochs[-1]["loss_sum"] += loss
        self.epochs[-1][self.unit] += counts[0]
        if counts[0]:
            self.steps[trainer.global_step] = loss / counts[0]


class SaveTimer(Checkpoint):
    """Calls `save` after each epoch, every `minutes` minutes, and after SIGTERM or Ctrl-C.

    It saves only just before the first batch of an optimizer step. By then all work for earlier
    batches (the update, validation, early stopping) is done, so `(epoch, batch)` is enough to say
    where to resume. Lightning calls a `Checkpoint` after all other callbacks, so their state is
    up to date too.
    """

    # This callback reads no gradient. Without this flag, the tagger would assume that it might, and
    # would use dense embedding gradients, which are slower than sparse ones.
    takes_sparse_gradients = True

    def __init__(self, minutes: float) -> None:
        self.minutes = minutes
        self.position = (0, 0)  # the epoch and the batch to resume from
        self._saved_position = (0, 0)
        self._saved_at = time.monotonic()
        self._signal = 0  # the number of the stop signal that has arrived, or 0 for none
        self._process_group: Any = None  # None if there is only one rank

    def save(self, trainer: L.Trainer) -> None:
        """Write the checkpoint, and update `_saved_at` and `_saved_position`."""
        raise NotImplementedError

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        interval = SYNC_EVERY if trainer.world_size > 1 else 1
        if batch_idx % (interval * trainer.accumulate_grad_batches):
            return
        stop_signal, is_due = self.sync_flags()
        if stop_signal or ((is_due or batch_idx == 0) and self.position != self._saved_position):
            self.save(trainer)
        if stop_signal:
            raise Stopped(stop_signal)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches:
            self.position = trainer.current_epoch + 1, 0
        elif (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.position = trainer.current_epoch, batch_idx + 1

    def sync_flags(self) -> list[int]:
        """Return `[stop signal or 0, 1 if a checkpoint is due else 0]`, the same on every rank.

        Each flag is the maximum over the ranks, because all ranks must save and stop together.
        """
        flags = [self._signal, int(time.monotonic() - self._saved_at >= 60 * self.minutes)]
        if self._process_group is None:
            return flags
        shared = torch.tensor(flags)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self._process_group)
        return shared.tolist()
