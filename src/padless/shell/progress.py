"""The callback that records a run's losses and metrics, and prints a line after each epoch."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import lightning as L

from padless.shell.step_callbacks import LossTracker
from padless.system.tables import printable


class Progress(LossTracker):
    """Records the history of a run for its report, and keeps that history in checkpoints.

    `format_metrics` turns an epoch's metrics into the texts of the line that is printed after the
    epoch. If it is None, no line is printed.
    """

    def __init__(self, format_metrics: Callable[[dict[str, float]], Iterator[str]] | None) -> None:
        super().__init__()
        self.format_metrics = format_metrics
        self.validation: dict[str, float] = {}  # the metrics that the latest validation logged
        self._metrics_before_validation: dict[str, Any] = {}

    def metrics(self) -> dict[str, float]:
        """Return the measurements of the whole run that go into metrics.json."""
        return {"train/seconds": self.totals["seconds"]}

    def logged(self) -> list[dict[str, float]]:
        """Return the metrics of each epoch.

        If the module logs no `train/loss`, it is the mean of the losses that the steps returned.
        """
        history = []
        for epoch in self.epochs:
            metrics = dict(epoch)
            loss_sum = metrics.pop("loss_sum")
            count = metrics.pop(self.unit)
            if count:
                metrics = {"train/loss": loss_sum / count} | metrics
            history.append(metrics)
        return history

    def on_train_epoch_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        # The module's `on_train_epoch_end` runs after this callback's, and may have logged more.
        self.record_training_metrics(trainer)
        if len(self.epochs) == trainer.current_epoch:  # Otherwise the run resumes in mid-epoch.
            self.epochs.append({"loss_sum": 0.0, self.unit: 0.0})
        self._timer_start = time.perf_counter()
        self._step = trainer.global_step

    def on_validation_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.flush_sums(trainer)
        self._metrics_before_validation = dict(trainer.callback_metrics)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        # Lightning keeps the training and validation metrics in one dict. A metric is from this
        # validation if its tensor is a different object than before.
        self.validation = {
            key: float(value)
            for key, value in trainer.callback_metrics.items()
            if value is not self._metrics_before_validation.get(key)
        }
        if self.epochs and not trainer.sanity_checking:
            if trainer.state.fn == "fit":
                self.epochs[-1] = self.epochs[-1] | self.validation
            else:  # An extra validation after training doesn't overwrite the last epoch's metrics.
                self.epochs[-1] = self.validation | self.epochs[-1]
        self._timer_start = time.perf_counter()  # Validation doesn't count as training time.

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.flush_sums(trainer)
        self.record_training_metrics(trainer)
        # Log the epoch's last step, so that an epoch shorter than `log_every_n_steps` has a row.
        if self._step_is_unlogged and self._step in self.steps:
            self.log_row(module, self.steps[self._step])
            self._step_is_unlogged = False
        if self.format_metrics:
            max_epochs = trainer.max_epochs or -1
            number = str(trainer.current_epoch + 1).rjust(len(str(max_epochs)))
            if max_epochs > 0:
                number += f"/{max_epochs}"
            epoch = self.epochs[-1]
            loss = epoch["loss_sum"] / max(epoch[self.unit], 1)
            parts = [f"epoch {number}", f"loss {loss:.4f}", *self.format_metrics(epoch)]
            module.print(printable("  " + "   ".join(parts)))
            sys.stdout.flush()

    def on_train_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.record_training_metrics(trainer)

    def record_training_metrics(self, trainer: L.Trainer) -> None:
        """Copy the logged metrics that aren't from validation into the latest epoch's record."""
        for key, value in trainer.callback_metrics.items():
            if self.epochs and key not in (*self.validation, "loss_sum", self.unit):
                self.epochs[-1][key] = float(value)

    def on_save_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self.flush_sums(trainer)
        checkpoint["progress"] = {"totals": self.totals, "epochs": self.epochs, "steps": self.steps}

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        saved = checkpoint["progress"]
        self.totals = saved["totals"]
        self.epochs = saved["epochs"]
        self.steps = saved.get("steps", {})
