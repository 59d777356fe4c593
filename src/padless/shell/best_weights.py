"""The callback that keeps the best weights of a run, which are the weights tested and saved."""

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

Weights = dict[str, Any]  # a module's state dict


class KeepBest(L.Callback):
    """Keeps a copy of the weights with the best `monitor.metric`, or the latest with `keep=last`.

    The task saves the copy to disk. Every checkpoint holds the copy too, so a resumed run's best
    weights always match the step that it resumes from.
    """

    state_key = "KeepBest"  # Existing checkpoints store this callback's state under this name.

    def __init__(self, task: "Task") -> None:
        self.task = task
        self.keep = task.config["keep"]
        self.metric = task.config["monitor"]["metric"]
        self.mode = task.config["monitor"]["mode"]
        self.weights: Weights = {}  # the best weights so far
        self.scores: dict[str, float] = {}  # the validation metrics of `weights`
        self._validated: Weights = {}  # the weights that were validated most recently

    def on_validation_batch_start(
        self, trainer: L.Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # Copy the weights here, because `WeightAveraging` swaps its average in only for validation.
        if batch_idx == 0 and not trainer.sanity_checking:
            self._validated = _copy_weights(module)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        # Ranks may log different values, but must keep the same weights. So use rank 0's values.
        scores = trainer.strategy.broadcast(self.task.progress.validation)
        if self.keep == "last" or self._is_best(scores):
            refuse_non_finite(module, self._validated)
            self.weights = self._validated
            self.scores = scores
            self.task.save_best(trainer, self.weights)

    def _is_best(self, scores: dict[str, float]) -> bool:
        """Return True if the monitored metric is at least as good as the best value so far."""
        if self.metric not in scores:
            logged = ", ".join(scores) or "nothing"
            raise ConfigError(
                f"monitor.metric is {self.metric}, but validation logs {logged}. "
                "Set monitor.metric to a logged metric, and monitor.mode to min or max."
            )
        new = scores[self.metric]
        best = self.scores.get(self.metric, math.nan)
        if math.isnan(best):
            return True
        return new >= best if self.mode == "max" else new <= best

    def restore(self, trainer: L.Trainer, module: Any, data: L.LightningDataModule) -> None:
        """After training, validate the final weights if needed, and load the best weights."""
        final = _copy_weights(module)
        # The final weights are unvalidated if training ended between two validations, or if it
        # ended by averaging weights. Rank 0 decides, as BatchNorm's buffers differ between ranks.
        is_unvalidated = trainer.strategy.broadcast(not _are_equal(final, self._validated))
        if is_unvalidated and trainer.enable_validation:
            trainer.validate(module, data, verbose=False)  # This calls `on_validation_end`.
        was_validated = bool(self._validated)
        final_is_best = self.weights is self._validated
        if not was_validated and (self.keep == "last" or not self.scores):
            refuse_non_finite(module, final)
            self.weights = final
            self.scores = {}
        elif was_validated and not final_is_best and _uses_weight_averaging(trainer):
            log.warning(
                "the final weights scored worse on validation than earlier weights, so the earlier "
                "weights are saved. To save the final weights, with any averaging, set keep=last"
            )
        module.load_state_dict(self.weights)
        # After a resume, the file on disk may be from a step that came after the checkpoint.
        self.task.save_best(trainer, self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"module_weights": self.weights, "scores": self.scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights = state["module_weights"]
        self.scores = state["scores"]


def refuse_non_finite(module: nn.Module, weights: Weights) -> None:
    """Raise if a parameter has a NaN or +inf. A -inf is allowed, as masks use that value.

    Checking the loss isn't enough, because the latest update may have ruined the weights since.
    """
    for name, _ in module.named_parameters():
        weight = weights.get(name)
        if weight is not None and not weight.isfinite().all() and not (weight < math.inf).all():
            raise PadlessError(
                f"the parameter {name} is not finite (NaN or inf), so the loss won't be either. "
                "Lower the learning rate."
            )


def _copy_weights(module: nn.Module) -> Weights:
    """Return a copy of the module's state dict, on the CPU."""
    # Edit the state dict in place, to keep the `_metadata` attribute that loading needs.
    state = module.state_dict()
    for name, value in state.items():
        if isinstance(value, Tensor):
            state[name] = value.to("cpu", copy=True)
        else:
            state[name] = copy.deepcopy(value)
    return state


def _are_equal(first: Weights, second: Weights) -> bool:
    """Return True if two state dicts have the same keys and equal tensors."""
    if first.keys() != second.keys():
        return False
    tensor_names = [name for name in first if isinstance(first[name], Tensor)]
    return all(torch.equal(first[name], second[name]) for name in tensor_names)


def _uses_weight_averaging(trainer: Any) -> bool:
    return any(
        isinstance(callback, StochasticWeightAveraging | WeightAveraging)
        for callback in trainer.callbacks
    )
