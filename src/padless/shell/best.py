"""Keeping the weights that become the run's model."""

from pathlib import Path
from typing import Any

import lightning as L
import torch
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import Tensor

from padless.errors import PadlessError
from padless.system.notices import log
from padless.tagging.saved.folder import save_weights


class KeepBest(L.Callback):
    """Keeps the weights with the best validation score, or with `keep="last"` the latest.

    It writes them to `model/`, and into every checkpoint, so the two can't drift apart.
    """

    def __init__(self, folder: Path, keep: str = "best") -> None:
        self.folder, self.keep = folder, keep
        self.weights: dict[str, Tensor] = {}
        self.scores: dict[str, float] = {}
        self._checked: dict[str, Tensor] = {}  # the weights of the latest validation

    def on_validation_batch_start(
        self, trainer: L.Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and not trainer.sanity_checking:
            self._checked = _copy(module)  # now, since an average is swapped in only meanwhile

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        scores = module.scores["val"]
        if self.keep == "last" or scores["val/score"] >= self.scores.get("val/score", 0):
            refuse_non_finite(self._checked)
            self.weights, self.scores = self._checked, scores
            self._write(trainer)

    def restore(self, trainer: L.Trainer, module: Any, data: L.LightningDataModule) -> None:
        """After training: let the final weights compete too, and put the winner in the module."""
        final = _copy(module)
        # They are new if training ended between two validations, or if a callback averaged them.
        if not (self._checked and all(map(torch.equal, final.values(), self._checked.values()))):
            trainer.validate(module, data, verbose=False)
        was_validated, final_won = bool(self._checked), self.weights is self._checked
        if not was_validated and (self.keep == "last" or not self.scores):
            refuse_non_finite(final)
            self.weights, self.scores = final, {}
        elif was_validated and not final_won and _averages(trainer):
            log.warning("the final weights lost on validation; keep=last saves them all the same")
        self._write(trainer)  # after a resume, model/ may be from a step that was never saved
        module.network.load_state_dict(self.weights)

    def _write(self, trainer: L.Trainer) -> None:
        if trainer.is_global_zero:
            save_weights(self.folder, self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "scores": self.scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.scores = state["weights"], state["scores"]


def refuse_non_finite(weights: dict[str, Tensor]) -> None:
    """The last update can ruin the weights before any loss shows it."""
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise PadlessError(f"{name} is not finite, nor will the loss be. Lower optimizer.lr.")


def _copy(module: Any) -> dict[str, Tensor]:
    return {name: w.to("cpu", copy=True) for name, w in module.network.state_dict().items()}


def _averages(trainer: Any) -> bool:
    return any(
        isinstance(c, StochasticWeightAveraging | WeightAveraging) for c in trainer.callbacks
    )
