"""Keeping the weights with the best validation score."""

from pathlib import Path
from typing import Any

import lightning as L
from torch import Tensor

from padless.errors import PadlessError
from padless.storage import save_weights


class KeepBest(L.Callback):
    """Writes them to `model/`, and into every checkpoint, so the two can't drift apart."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights: dict[str, Tensor] = {}
        self.scores: dict[str, float] = {}
        self.checked_step = -1

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        self.checked_step = trainer.global_step
        scores = module.results["val"]
        if scores["val/score"] >= self.scores.get("val/score", 0):
            self.keep(trainer, scores)

    def keep(self, trainer: L.Trainer, scores: dict[str, float]) -> None:
        weights = trainer.lightning_module.get_submodule("network").state_dict()
        refuse_non_finite(weights)
        self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
        self.scores = scores
        self.write(trainer)

    def write(self, trainer: L.Trainer) -> None:
        if trainer.is_global_zero:
            save_weights(self.folder, self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "scores": self.scores, "checked_step": self.checked_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.scores = state["weights"], state["scores"]
        self.checked_step = state["checked_step"]


def refuse_non_finite(weights: dict[str, Tensor]) -> None:
    """The last update can ruin the weights before any loss shows it."""
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise PadlessError(f"{name} is not finite, nor will the loss be. Lower optimizer.lr.")
