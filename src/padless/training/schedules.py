"""Learning-rate schedules: functions from a run's progress to a fraction of the peak rate.

The functions hold no state, so a run that is resumed with more epochs follows the longer schedule.
Saved configs refer to these functions by their import path, so don't move or rename them.
"""

import math
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from padless.system.notices import log
from padless.system.validation import Fraction


def constant(progress: float) -> float:
    """Keep the learning rate at its peak for the whole run.

    Args:
        progress: The fraction of the run's steps that are done, from 0 to 1.

    Returns:
        The fraction of the peak learning rate to use, which is always 1.

    Example:
        >>> from padless.training.schedules import constant
        >>> constant(0.7)
        1.0
    """
    return 1.0


def linear(progress: float, warmup: Fraction) -> float:
    """Warm up linearly from 0 to the peak learning rate, and then decay linearly to 0.

    Args:
        progress: The fraction of the run's steps that are done, from 0 to 1.
        warmup: The fraction of the run's steps that the warm-up takes.

    Returns:
        The fraction of the peak learning rate to use.

    Example:
        >>> from padless.training.schedules import linear
        >>> [round(linear(progress, warmup=0.2), 2) for progress in (0.1, 0.2, 0.4, 0.8, 1.0)]
        [0.5, 1.0, 0.75, 0.25, 0.0]
    """
    if progress < warmup:
        return progress / warmup
    return (1 - progress) / (1 - warmup)


def cosine(progress: float, warmup: Fraction) -> float:
    """Warm up linearly from 0 to the peak learning rate, and then decay to 0 along a cosine.

    Args:
        progress: The fraction of the run's steps that are done, from 0 to 1.
        warmup: The fraction of the run's steps that the warm-up takes.

    Returns:
        The fraction of the peak learning rate to use.

    Example:
        >>> from padless.training.schedules import cosine
        >>> [round(cosine(progress, warmup=0.2), 2) for progress in (0.1, 0.2, 0.4, 0.8, 1.0)]
        [0.5, 1.0, 0.85, 0.15, 0.0]
    """
    linear_fraction = linear(progress, warmup)
    if progress < warmup:
        return linear_fraction
    return (1 - math.cos(math.pi * linear_fraction)) / 2


class Schedule(LRScheduler):
    """A torch scheduler that applies a schedule function, such as `linear`, at each optimizer step.

    A parameter group's rate is `peak rate * function(progress) * factor`. The factor starts at 1.
    If a callback changes the group's rate, for example by halving it, the factor keeps that change.
    """

    def __init__(
        self, optimizer: Optimizer, function: Callable[[float], float], steps: float
    ) -> None:
        self.function = function
        self.steps = steps
        self.factors: list[float] = []  # one for each parameter group
        # For each group: the rate that this scheduler set last, and that rate without the factor.
        self._last_set: list[tuple[float, float]] = []
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        """Return each parameter group's rate for the current step."""
        self._absorb_external_changes()
        # In torch, `last_epoch` counts the scheduler's steps. Taking the middle of the step keeps
        # the first and last rates above 0.
        fraction = self.function(min((self.last_epoch + 0.5) / self.steps, 1.0))
        planned = [float(peak) * fraction for peak in self.base_lrs]
        self._last_set = [
            (rate * factor, rate) for rate, factor in zip(planned, self.factors, strict=True)
        ]
        return [rate for rate, _ in self._last_set]

    def seek(self, step: int) -> None:
        """Jump to `step`, and overwrite any rates that a checkpoint has loaded in the optimizer."""
        self.last_epoch = step
        self._last_set = []
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """Return only the step and the factors, so that a resumed run may change the schedule."""
        self._absorb_external_changes()
        return {"step": self.last_epoch, "factors": list(self.factors)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the step and the factors. The state of another scheduler class has neither."""
        self.factors = list(state_dict.get("factors", ()))
        self.seek(state_dict.get("step", 0))

    def _absorb_external_changes(self) -> None:
        """Account for parameter groups that a callback has added, and rates that it has changed."""
        groups = self.optimizer.param_groups
        self.base_lrs += [group["lr"] for group in groups[len(self.base_lrs) :]]
        self.factors += [1.0] * (len(groups) - len(self.factors))
        for index, (expected, planned) in enumerate(self._last_set):
            if not planned:  # A factor can't be derived from a planned rate of 0.
                continue
            rate = groups[index]["lr"]
            if rate != expected:
                self.factors[index] = rate / planned
                self._last_set[index] = (rate, planned)
                # The planned rate is tiny during the warm-up, so raising it can give a huge factor.
                if rate > max(expected, planned) and self.function is not constant:
                    log.warning(
                        "a callback set the learning rate to %.3g, which scales the whole "
                        "schedule, to a peak of %.3g. To set rates yourself, use "
                        "scheduler=constant.",
                        rate,
                        self.base_lrs[index] * self.factors[index],
                    )
