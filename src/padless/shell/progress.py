"""Watching a run: its loss, its speed and its padding, over all ranks."""

import math
import sys
import time
from typing import Any

import lightning as L
import torch

from padless.batch import Batch
from padless.errors import PadlessError
from padless.system.tables import printable


class Progress(L.Callback):
    """Counts every step, but reads the loss only now and then, as reading it stalls a GPU."""

    takes_sparse_gradients = True

    def __init__(self, show: bool) -> None:
        self.show = show  # a line for each epoch
        self.totals = {"tokens": 0.0, "positions": 0.0, "seconds": 0.0}
        self.epochs: list[dict[str, float]] = []  # each one's loss and validation scores
        self.steps: dict[int, float] = {}  # the mean loss since the step listed before
        self._loss: Any = 0.0
        self._tokens = self._positions = 0
        self._pending = self._unlogged = False

    def metrics(self) -> dict[str, float]:
        tokens, positions, seconds = self.totals.values()
        return {
            "train/tokens_per_second": tokens / seconds if seconds else 0.0,
            "train/padding_share": 1 - tokens / positions if positions else 0.0,
            "train/seconds": seconds,
        }

    def on_train_epoch_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if len(self.epochs) == trainer.current_epoch:  # else it resumes in mid-epoch
            self.epochs.append({"loss_sum": 0.0, "tokens": 0.0})
        self._since, self._step = time.perf_counter(), trainer.global_step

    def on_before_optimizer_step(self, trainer: L.Trainer, module: Any, optimizer: Any) -> None:
        self._rate = optimizer.param_groups[0]["lr"]  # by the batch's end it is the next one's

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        self._loss = self._loss + module.recent_loss.latest
        self._tokens += batch.num_tokens
        self._positions += batch.plan.positions
        self._pending = True
        if trainer.global_step != self._step:  # else the gradients are still accumulating
            self._step = trainer.global_step
            self._unlogged = self._step % trainer.log_every_n_steps > 0
            if not self._unlogged:  # Lightning is about to write a row
                self.settle(trainer)
                module.log_dict({"train/lr": self._rate, **self.metrics()}, batch_size=1)

    def on_validation_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.settle(trainer)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if self.epochs and not trainer.sanity_checking:
            epoch, scores = self.epochs[-1], module.scores["val"]
            # One last validation, after training, doesn't replace the epoch's own.
            self.epochs[-1] = epoch | scores if trainer.state.fn == "fit" else scores | epoch
        self._since = time.perf_counter()  # validation isn't training time

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.settle(trainer)
        if self._unlogged:  # so that even a short epoch has a row
            row = {"train/loss": self.steps[self._step], "train/lr": self._rate, **self.metrics()}
            module.log_dict(row, batch_size=1, sync_dist=True, reduce_fx="max")
            self._unlogged = False
        if self.show:
            module.print(self._line(trainer))
            sys.stdout.flush()

    def on_save_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self.settle(trainer)
        checkpoint["progress"] = {"totals": self.totals, "epochs": self.epochs, "steps": self.steps}

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        saved = checkpoint["progress"]
        self.totals, self.epochs, self.steps = (
            saved["totals"],
            saved["epochs"],
            saved.get("steps", {}),
        )

    def settle(self, trainer: L.Trainer) -> None:
        """Add up what all ranks have done since the last time. Every rank must call this."""
        if not self._pending:
            return
        counts = [float(self._loss), self._tokens, self._positions]
        if trainer.world_size > 1:
            mine = torch.tensor(counts, dtype=torch.float64, device=trainer.strategy.root_device)
            counts = trainer.strategy.reduce(mine, reduce_op="sum").tolist()
        loss, tokens, positions = counts
        if not math.isfinite(loss):
            raise PadlessError(
                f"the loss is not finite ({loss}) by step {trainer.global_step}. "
                "Lower optimizer.lr, or set trainer.gradient_clip_val."
            )

        now = time.perf_counter()
        self.totals["tokens"] += tokens
        self.totals["positions"] += positions
        self.totals["seconds"] += now - self._since
        self.epochs[-1]["loss_sum"] += loss
        self.epochs[-1]["tokens"] += tokens
        self.steps[trainer.global_step] = loss / tokens
        self._loss, self._tokens, self._positions, self._since = 0.0, 0, 0, now
        self._pending = False

    def _line(self, trainer: L.Trainer) -> str:
        epoch, last = self.epochs[-1], trainer.max_epochs or -1
        parts = [
            f"epoch {trainer.current_epoch + 1:>{len(str(last))}}" + f"/{last}" * (last > 0),
            f"loss {epoch['loss_sum'] / max(epoch['tokens'], 1):.4f}",
            f"{self.metrics()['train/tokens_per_second']:,.0f} tokens/s",
        ]
        if "val/loss" in epoch:
            parts.append(f"val/loss {epoch['val/loss']:.4f}")
        columns = [key.removesuffix("score") for key in epoch if key.endswith("/score")]
        for start in columns[1:] or columns:  # the first is there twice if they are named
            name = f"{start}f1" if f"{start}f1" in epoch else f"{start}accuracy"
            parts.append(f"{printable(name)} {epoch[name]:.2%}")
        return "  " + "   ".join(parts)
