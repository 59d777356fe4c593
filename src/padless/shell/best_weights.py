"""Keeping the weights that become the run's result."""

import copy
import math
from typing import TYPE_CHECKING, Any

import lightning as L
import torch
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import Tensor, nn

from padless.errors import ConfigError, PadlessError
from padless.system.notices import log

if TYPE_CHECKING:
    from padless.shell.task import Task

Weights = dict[str, Any]


class KeepBest(L.Callback):
    """Keeps the weights with the best `monitor.metric`, or with `keep=last` the latest.

    The task saves them, and every checkpoint holds them too, so the two can't drift apart.
    """

    state_key = "KeepBest"  # Stored checkpoints use this name.

    def __init__(self, task: "Task") -> None:
        self.task, self.keep = task, task.config["keep"]
        self.metric, self.mode = (task.config["monitor"][key] for key in ("metric", "mode"))
        self.weights: Weights = {}
        self.scores: dict[str, float] = {}
        self._validated: Weights = {}  # the weights of the latest validation

    def on_validation_batch_start(
        self, trainer: L.Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and not trainer.sanity_checking:
            self._validated = _copy(module)  # An average is swapped in only during validation.

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        # A module may log other figures on each rank, but all must keep the same weights.
        scores = trainer.strategy.broadcast(self.task.progress.validation)
        if self.keep == "last" or self._is_best(scores):
            refuse_non_finite(module, self._validated)
            self.weights, self.scores = self._validated, scores
            self.task.save_best(trainer, self.weights)

    def _is_best(self, scores: dict[str, float]) -> bool:
        if self.metric not in scores:
            logged = ", ".join(scores) or "nothing"
            raise ConfigError(
                f"monitor.metric is {self.metric}, but validation logs {logged}. "
                "Name one of its metrics, and set monitor.mode to min or max."
            )
        new, best = scores[self.metric], self.scores.get(self.metric, math.nan)
        return math.isnan(best) or (new >= best if self.mode == "max" else new <= best)

    def restore(self, trainer: L.Trainer, module: Any, data: L.LightningDataModule) -> None:
        """After training: let the final weights compete too, and put the winner in the module."""
        final = _copy(module)
        # The final weights need validating if training ended between validations, or averaged them.
        # Rank 0 decides, as buffers such as BatchNorm's differ between the ranks.
        is_new = trainer.strategy.broadcast(not _are_equal(final, self._validated))
        if is_new and trainer.enable_validation:
            trainer.validate(module, data, verbose=False)
        was_validated, final_won = bool(self._validated), self.weights is self._validated
        if not was_validated and (self.keep == "last" or not self.scores):
            refuse_non_finite(module, final)
            self.weights, self.scores = final, {}
        elif was_validated and not final_won and _averages(trainer):
            log.warning("the final weights lost on validation; keep=last saves them all the same")
        module.load_state_dict(self.weights)
        self.task.save_best(trainer, self.weights)  # What is on disk may be from a lost step.

    def state_dict(self) -> dict[str, Any]:
        return {"module_weights": self.weights, "scores": self.scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights, self.scores = state["module_weights"], state["scores"]


def refuse_non_finite(module: nn.Module, weights: Weights) -> None:
    """The last update can ruin the weights before any loss shows it. A mask may hold -inf."""
    for name, _ in module.named_parameters():
        weight = weights.get(name)
        if weight is not None and not weight.isfinite().all() and not (weight < math.inf).all():
            raise PadlessError(
                f"{name} is not finite, nor will the loss be. Lower the learning rate."
            )


def _copy(module: nn.Module) -> Weights:
    state = module.state_dict()  # Changed in place, as its metadata is needed to load it.
    for name, value in state.items():
        state[name] = (
            value.to("cpu", copy=True) if isinstance(value, Tensor) else copy.deepcopy(value)
        )
    return state


def _are_equal(one: Weights, other: Weights) -> bool:
    tensors = [name for name in one if isinstance(one[name], Tensor)]
    return one.keys() == other.keys() and all(torch.equal(one[n], other[n]) for n in tensors)


def _averages(trainer: Any) -> bool:
    return any(
        isinstance(c, StochasticWeightAveraging | WeightAveraging) for c in trainer.callbacks
    )
