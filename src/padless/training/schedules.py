"""Learning-rate schedules: the share of the full rate to use at `progress`, from 0 to 1.

They hold no state, so a run that is resumed with more epochs follows the longer schedule.
Stored configs name these functions by this path.
"""

import math
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from padless.system.notices import log
from padless.system.validation import Fraction


def constant(progress: float) -> float:
    return 1.0


def linear(progress: float, warmup: Fraction) -> float:
    return progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)


def cosine(progress: float, warmup: Fraction) -> float:
    share = linear(progress, warmup)
    return share if progress < warmup else (1 - math.cos(math.pi * share)) / 2


class Schedule(LRScheduler):
    """Follows a function such as those above, for each parameter group, update by update.

    If a callback changes a group's rate, the group keeps that factor from then on.
    """

    def __init__(self, optimizer: Optimizer, share: Callable[[float], float], steps: float) -> None:
        self.share, self.steps = share, steps
        self.factors: list[float] = []
        self._given: list[tuple[float, float]] = []  # each group's latest rate, and without factor
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        self._note_changes()
        share = self.share(min((self.last_epoch + 0.5) / self.steps, 1.0))
        planned = [float(peak) * share for peak in self.base_lrs]
        self._given = [(rate * f, rate) for rate, f in zip(planned, self.factors, strict=True)]
        return [rate for rate, _ in self._given]

    def seek(self, step: int) -> None:
        """Set the rates for this update, whatever a checkpoint has left in the optimizer."""
        self.last_epoch, self._given = step, []
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        self._note_changes()
        return {"step": self.last_epoch, "factors": list(self.factors)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.factors, self._given = list(state_dict.get("factors", ())), []
        self.seek(state_dict.get("step", 0))

    def _note_changes(self) -> None:
        groups = self.optimizer.param_groups  # a callback may have added some
        self.base_lrs += [group["lr"] for group in groups[len(self.base_lrs) :]]
        self.factors += [1.0] * (len(groups) - len(self.factors))
        for number, (given, planned) in enumerate(self._given):
            if planned and (rate := groups[number]["lr"]) != given:
                self.factors[number], self._given[number] = rate / planned, (rate, planned)
                # During the warm-up, a higher rate can mean a huge factor.
                if rate > max(given, planned) and self.share is not constant:
                    log.warning(
                        "a callback set the rate to %.3g, which scales the whole schedule, to a "
                        "peak of %.3g. To set rates yourself, use scheduler=constant.",
                        rate,
                        self.base_lrs[number] * self.factors[number],
                    )
