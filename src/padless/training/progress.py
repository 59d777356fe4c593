"""Watching a run: its loss, its speed and its padding."""

import math
import time
from typing import Any

import lightning as L
import torch
from tqdm import tqdm

from padless.batch import Batch
from padless.errors import PadlessError
from padless.notices import progress_bar


class Progress(L.Callback):
    """Counts every step, but reads the loss only now and then, as reading it stalls a GPU."""

    def __init__(self, every: int, show: bool) -> None:
        self.every, self.show = every, show
        self.totals = {"tokens": 0.0, "positions": 0.0, "seconds": 0.0}  # of all ranks
        self._loss: Any = 0.0
        self._tokens = self._positions = 0
        self.epochs: list[dict[str, float]] = []  # each one's loss and score, for the curves
        self._pending = False
        self._bar: tqdm | None = None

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
        self._since = time.perf_counter()
        if self.show and trainer.is_global_zero:
            layout = "{l_bar}{bar}| {n}/{total} {remaining}{postfix}"
            total = trainer.num_training_batches
            self._bar = progress_bar(_epoch(trainer), total=total, bar_format=layout, delay=0)

    def on_train_batch_end(
        self,
        trainer: L.Trainer,
        module: L.LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        self._loss = self._loss + outputs["loss_sum"]
        self._tokens += batch.num_tokens
        self._positions += batch.plan.positions
        self._pending = True
        if batch_idx % self.every == 0:
            self.settle(trainer)
        if self._bar is not None:
            self._bar.update(batch_idx + 1 - self._bar.n)

    def on_validation_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.settle(trainer)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if self.epochs and not trainer.sanity_checking:
            self.epochs[-1].update(module.results["val"])
        self._since = time.perf_counter()  # validation isn't training time

    def on_train_epoch_end(self, trainer: L.Trainer, module: Any) -> None:
        self.settle(trainer)
        self._close_bar()
        if self.show and trainer.is_global_zero:
            scores = self.epochs[-1]
            name = "val/f1" if "val/f1" in scores else "val/accuracy"
            score = f"   {name} {scores[name]:.2%}" if name in scores else ""
            print(f"  {_epoch(trainer)}   {self._status()}{score}", flush=True)

    def on_exception(self, trainer: L.Trainer, module: Any, exception: BaseException) -> None:
        self._close_bar()

    def on_save_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self.settle(trainer)
        checkpoint["progress"] = {"totals": self.totals, "epochs": self.epochs}

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self.totals, self.epochs = (
            checkpoint["progress"]["totals"],
            checkpoint["progress"]["epochs"],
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
        self._loss, self._tokens, self._positions, self._since = 0.0, 0, 0, now
        self._pending = False

        rate = trainer.optimizers[0].param_groups[0]["lr"]
        row = {"epoch": trainer.current_epoch, "train/loss": loss / tokens, "train/lr": rate}
        for logger in trainer.loggers:
            logger.log_metrics(row | self.metrics(), step=trainer.global_step)
        if self._bar is not None:
            self._bar.set_postfix_str(self._status(), refresh=False)

    def _status(self) -> str:
        loss = self.epochs[-1]["loss_sum"] / max(self.epochs[-1]["tokens"], 1)
        return f"loss {loss:.4f}   {self.metrics()['train/tokens_per_second']:,.0f} tokens/s"

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _epoch(trainer: L.Trainer) -> str:
    last = trainer.max_epochs or -1
    return f"epoch {trainer.current_epoch + 1:>{len(str(last))}}" + (f"/{last}" if last > 0 else "")
