"""The optimizer and the scheduler that a module's settings describe."""

import inspect
import math
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import lightning as L
from lightning.pytorch.trainer.states import TrainerFn
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from padless.errors import ConfigError
from padless.system.blame import blaming
from padless.system.settings import KINDS, Count, check, flatten
from padless.system.targets import Node, build, takes, target_of
from padless.training.schedules import Schedule, constant

FOR_LIGHTNING = {  # the keys of its `lr_scheduler` dict
    "interval": Literal["step", "epoch"],
    "frequency": Count,
    "monitor": str,
    "name": str,
}
NEVER = sys.maxsize  # as a frequency: Lightning saves the scheduler, and we step it


def make_optimizer(module: Any, node: Node, lr: float | None, may_fuse: bool = True) -> Optimizer:
    options = {key: value for key, value in node.items() if key != "groups"}
    make = build("optimizer", {**options, "_partial_": True} | ({} if lr is None else {"lr": lr}))
    accepted = inspect.signature(make).parameters
    if may_fuse and "fused" in accepted and module.device.type != "mps":
        make = partial(make, **{"fused": True, **make.keywords})  # several times as fast
    weights = (
        _groups(module, node["groups"], accepted) if node.get("groups") else module.parameters()
    )
    with blaming("optimizer"):
        return make(weights)


def _groups(module: nn.Module, settings: Node, accepted: Mapping) -> list[dict[str, Any]]:
    """`{"embedder": {"words": {"lr": 0.01}}}` gives the word table a rate of its own."""
    groups: dict[str, dict[str, Any]] = {"": {"name": "others", "params": []}}
    for key, value in flatten(settings).items():
        part, _, option = key.rpartition(".")
        if not part or option not in accepted:
            raise ConfigError(f"optimizer.groups.{key} must end in an optimizer's key, such as .lr")
        if option in ("lr", "weight_decay"):
            check(f"optimizer.groups.{key}", value, KINDS[f"optimizer.{option}"])
        groups.setdefault(part, {"name": part, "params": []})[option] = value

    for name, weight in module.named_parameters():
        path = f"{name.removeprefix('network.')}."
        closest = max((part for part in groups if path.startswith(f"{part}.")), key=len, default="")
        groups[closest]["params"].append(weight)
    if idle := [part for part, group in groups.items() if part and not group["params"]]:
        raise ConfigError(
            f"optimizer.groups.{idle[0]} has no weights. Name a part of the network, such as "
            "embedder, embedder.words, encoder or head."
        )
    return [group for group in groups.values() if group["params"]]


def make_scheduler(optimizer: Optimizer, node: Node, trainer: L.Trainer) -> dict[str, Any]:
    """Lightning's `lr_scheduler` dict, for a torch scheduler or for a function of the progress."""
    with blaming("trainer", (ValueError,), raised_in="lightning"):
        steps = max(trainer.estimated_stepping_batches, 1)
    kind = target_of("scheduler", node)
    timing = {key: node[key] for key in FOR_LIGHTNING if key in node and not takes(kind, key)}
    node = {key: value for key, value in node.items() if key not in timing}
    for key, value in timing.items():
        check(f"scheduler.{key}", value, FOR_LIGHTNING[key])

    if not takes(kind, "optimizer"):
        _refuse(timing, ("interval", "frequency", "monitor"), "it steps with each update")
        share = build("scheduler", node)
        with blaming("scheduler"):
            inspect.signature(share).bind(0.0)
        if kind is not constant:
            _refuse_endless(steps)
        return {"scheduler": Schedule(optimizer, share, steps), "interval": "step", **timing}

    node = {**node, "_partial_": False}
    if isinstance(kind, type) and issubclass(kind, ReduceLROnPlateau):
        _refuse(timing, ("interval", "frequency"), "it steps after each validation")
        if not (trainer.limit_val_batches and str(timing.get("monitor")).startswith("val/")):
            raise ConfigError("scheduler.monitor must name a validation score, such as val/loss")
        return {
            "scheduler": build("scheduler", node, optimizer=optimizer),
            "frequency": NEVER,
            **timing,
        }

    _refuse(timing, ("monitor",), "only a plateau scheduler watches a score")
    timing.setdefault("interval", "step" if kind in (OneCycleLR, CyclicLR) else "epoch")
    calls = _calls(trainer, steps, timing["interval"], timing.get("frequency", 1))
    offered = {"optimizer": optimizer, "max_lr": [group["lr"] for group in optimizer.param_groups]}
    if calls < math.inf and not node.get("steps_per_epoch"):
        offered |= {"total_steps": calls, "T_max": calls}
    elif kind is OneCycleLR and not (node.get("total_steps") or node.get("steps_per_epoch")):
        _refuse_endless(calls)
    return {"scheduler": build("scheduler", node, offered), **timing}


def _calls(trainer: L.Trainer, steps: float, interval: str, frequency: int) -> float:
    """How often Lightning will step a scheduler, at most."""
    if steps == math.inf:
        return steps
    each_epoch = math.ceil(
        min(trainer.num_training_batches / trainer.accumulate_grad_batches, steps)
    )
    return math.ceil((steps if interval == "step" else steps / max(each_epoch, 1)) / frequency)


def catch_up(trainer: L.Trainer) -> None:
    """After a resume, a `Schedule` follows today's peak rate and length, not the checkpoint's."""
    for config in trainer.lr_scheduler_configs:
        if isinstance(config.scheduler, Schedule) and (trainer.ckpt_path or trainer.global_step):
            config.scheduler.seek(trainer.global_step)


def step_on_plateau(trainer: L.Trainer, scores: Mapping[str, float]) -> None:
    """Lightning would do this after the epoch's checkpoint, so resuming would lose a step."""
    if trainer.state.fn != TrainerFn.FITTING or trainer.sanity_checking:
        return
    for config in trainer.lr_scheduler_configs:
        if config.frequency == NEVER:
            if config.monitor not in scores:
                raise ConfigError(f"scheduler.monitor must be one of {', '.join(scores)}")
            config.scheduler.step(scores[str(config.monitor)])  # type: ignore[arg-type]


def _refuse(timing: Node, keys: tuple[str, ...], reason: str) -> None:
    if given := [key for key in keys if key in timing]:
        raise ConfigError(f"scheduler.{given[0]} doesn't apply to this scheduler: {reason}")


def _refuse_endless(steps: float) -> None:
    if steps == math.inf:
        raise ConfigError(
            "the schedule needs trainer.max_epochs or trainer.max_steps; or use scheduler=constant"
        )
