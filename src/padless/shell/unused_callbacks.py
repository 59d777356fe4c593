"""Warnings for Lightning callbacks that would otherwise silently fail to do their job."""

from typing import Any

import lightning as L
from lightning.pytorch.callbacks import LearningRateFinder, StochasticWeightAveraging

from padless.shell import lightning_internals
from padless.system.notices import log
from padless.system.plural import counted


class UnusedCallbackWarnings(L.Callback):
    """Warns if the learning rate finder, early stopping or SWA can't have its intended effect."""

    # This callback reads no gradient. Without this flag, the tagger would assume that it might, and
    # would use dense embedding gradients, which are slower than sparse ones.
    takes_sparse_gradients = True

    def __init__(self) -> None:
        self._checked_early_stopping = False

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        """Warn if the learning rate search was cut short because the run has too few steps."""
        for callback in trainer.callbacks:
            if isinstance(callback, LearningRateFinder):
                steps = lightning_internals.lr_finder_steps(callback)
                if steps is not None and steps == trainer.estimated_stepping_batches:
                    log.warning(
                        "the run's length ended lr_find after %s, so the learning rate that it "
                        "chose may be too low. For a longer search, raise trainer.max_epochs or "
                        "trainer.max_steps",
                        counted(steps, "step"),
                    )

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        """After the first validation, warn if early stopping watches a metric that is missing."""
        if self._checked_early_stopping or trainer.sanity_checking:
            return
        self._checked_early_stopping = True
        logged = [*trainer.callback_metrics, "train/loss"]
        for stopper in trainer.early_stopping_callbacks:
            if stopper.monitor not in logged and not stopper.strict:  # A strict one raises instead.
                message = (
                    "early stopping watches %s, which isn't logged. The logged metrics are: %s"
                )
                log.warning(message, stopper.monitor, ", ".join(dict.fromkeys(logged)))

    def on_train_end(self, trainer: Any, module: Any) -> None:
        """Warn if training ended before stochastic weight averaging (SWA) applied its average."""
        uses_swa = any(isinstance(item, StochasticWeightAveraging) for item in trainer.callbacks)
        if uses_swa and trainer.current_epoch < trainer.max_epochs:
            log.warning(
                "training stopped early, so the weights aren't averaged: SWA gives its average "
                "only after all epochs"
            )
