"""Saying so when a callback of Lightning's has had no effect, which Lightning doesn't."""

from typing import Any

import lightning as L
from lightning.pytorch.callbacks import LearningRateFinder, StochasticWeightAveraging

from padless.system.notices import log


class UnusedCallbackWarnings(L.Callback):
    takes_sparse_gradients = True

    def __init__(self) -> None:
        self._checked = False

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        for finder in trainer.callbacks:
            if isinstance(finder, LearningRateFinder) and finder.optimal_lr:
                tried = len(finder.optimal_lr.results["lr"])
                if tried == trainer.estimated_stepping_batches:
                    log.warning(
                        "the run's length ended lr_find after %d steps, so its rate may be too low",
                        tried,
                    )

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if self._checked or trainer.sanity_checking:
            return
        self._checked = True
        logged = [*trainer.callback_metrics, "train/loss"]
        for stopper in trainer.early_stopping_callbacks:
            if stopper.monitor not in logged and not stopper.strict:
                message = "early stopping watches %s, which isn't logged. There are: %s"
                log.warning(message, stopper.monitor, ", ".join(dict.fromkeys(logged)))

    def on_train_end(self, trainer: Any, module: Any) -> None:
        averages = any(isinstance(each, StochasticWeightAveraging) for each in trainer.callbacks)
        if averages and trainer.current_epoch < trainer.max_epochs:
            log.warning("training stopped early, and SWA gives its average only after all epochs")
