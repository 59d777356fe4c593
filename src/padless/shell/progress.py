"""A run's history: the loss of its steps, and what each epoch has logged."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import lightning as L

from padless.shell.step_callbacks import LossTracker
from padless.system.tables import printable


class Progress(LossTracker):
    """`show` gives the figures of the line that is printed after each epoch, if any."""

    def __init__(self, show: Callable[[dict[str, float]], Iterator[str]] | None) -> None:
        super().__init__()
        self.show = show
        self.validation: dict[str, float] = {}  # what the latest validation has logged
        self._before_validation: dict[str, Any] = {}

    def metrics(self) -> dict[str, float]:
        return {"train/seconds": self.totals["seconds"]}

    def logged(self) -> list[dict[str, float]]:
        """Each epoch's metrics. Unless `train/loss` was logged, it is the mean returned loss."""
        epochs = []
        for epoch in map(dict, self.epochs):
            loss, count = epoch.pop("loss_sum"), epoch.pop(self.unit)
            epochs.append(({"train/loss": loss / count} if count else {}) | epoch)
        return epochs

    def on_train_epoch_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.note_training(trainer)  # The module's `on_train_epoch_end` ran after ours.
        if len(self.epochs) == trainer.current_epoch:  # Otherwise it resumes in mid-epoch.
            self.epochs.append({"loss_sum": 0.0, self.unit: 0.0})
        self._since, self._step = time.perf_counter(), trainer.global_step

    def on_validation_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.read_sums(trainer)
        self._before_validation = dict(trainer.callback_metrics)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        # Lightning keeps all metrics in one dict. Those that validation has logged are new tensors.
        before, now = self._before_validation, trainer.callback_metrics
        self.validation = {key: float(now[key]) for key in now if now[key] is not before.get(key)}
        if self.epochs and not trainer.sanity_checking:
            epoch, scores = self.epochs[-1], self.validation
            # One last validation, after training, doesn't replace the epoch's own.
            self.epochs[-1] = epoch | scores if trainer.state.fn == "fit" else scores | epoch
        self._since = time.perf_counter()  # Validation isn't training time.

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.read_sums(trainer)
        self.note_training(trainer)
        if self._has_no_row and self._step in self.steps:  # so that even a short epoch has one
            self.log_row(module, self.steps[self._step])
            self._has_no_row = False
        if self.show:
            last = trainer.max_epochs or -1
            number = f"{trainer.current_epoch + 1:>{len(str(last))}}" + (
                f"/{last}" if last > 0 else ""
            )
            loss = self.epochs[-1]["loss_sum"] / max(self.epochs[-1][self.unit], 1)
            figures = [f"epoch {number}", f"loss {loss:.4f}", *self.show(self.epochs[-1])]
            module.print(printable("  " + "   ".join(figures)))
            sys.stdout.flush()

    def on_train_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.note_training(trainer)

    def note_training(self, trainer: L.Trainer) -> None:
        for key, value in trainer.callback_metrics.items():
            if self.epochs and key not in (*self.validation, "loss_sum", self.unit):
                self.epochs[-1][key] = float(value)

    def on_save_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        self.read_sums(trainer)
        checkpoint["progress"] = {"totals": self.totals, "epochs": self.epochs, "steps": self.steps}

    def on_load_checkpoint(self, trainer: L.Trainer, module: Any, checkpoint: dict) -> None:
        saved = checkpoint["progress"]
        self.totals, self.epochs = saved["totals"], saved["epochs"]
        self.steps = saved.get("steps", {})
