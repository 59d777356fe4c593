"""The optimizer and the scheduler that a module's settings describe."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import lightning as L
from lightning.pytorch.trainer.states import TrainerFn
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from padless.errors import ConfigError
from padless.shell import lightning_internals
from padless.system.error_context import as_config_error
from padless.system.instantiate import Node, accepts_argument, build, resolve_target
from padless.system.notices import log
from padless.system.validation import Count, Number, check, flatten
from padless.tagging.saved.score_names import check_direction
from padless.training.schedules import Schedule, constant

FOR_LIGHTNING = {  # the keys of its `lr_scheduler` dict
    "interval": Literal["step", "epoch"],
    "frequency": Count,
    "monitor": str,
    "name": str,
}
TRANSFORMER_RATE = "inputs.transformer.lr"


def make_optimizer(module: Any, may_fuse: bool = True) -> Optimizer:
    node, lr = module.hparams["optimizer"], module.hparams["lr"]
    options = {key: value for key, value in node.items() if key != "groups"}
    make = build("optimizer", {**options, "_partial_": True} | ({} if lr is None else {"lr": lr}))
    accepted = inspect.signature(make).parameters
    if may_fuse and "fused" in accepted and module.device.type != "mps":
        make = partial(make, **{"fused": True, **make.keywords})  # several times as fast
    groups = flatten(node.get("groups") or {})
    if (transformer := module.vocabulary.transformer) and not transformer.is_frozen:
        if TRANSFORMER_RATE in groups:
            raise ConfigError(f"optimizer.groups.{TRANSFORMER_RATE} is set by transformer.lr")
        groups[TRANSFORMER_RATE] = transformer.lr
    weights = _groups(module, groups, accepted) if groups else module.parameters()
    with as_config_error("optimizer"):
        for group in weights if isinstance(weights, list) else ():  # torch checks defaults only
            make(group["params"], **{key: group[key] for key in group.keys() - {"name", "params"}})
        return make(weights)


def _groups(module: nn.Module, settings: Node, accepted: Mapping) -> list[dict[str, Any]]:
    """`{"embedder": {"words": {"lr": 0.01}}}` gives the word table a rate of its own."""
    groups: dict[str, dict[str, Any]] = {"": {"name": "others", "params": []}}
    for key, value in flatten(settings).items():
        part, _, option = key.rpartition(".")
        if not part or option not in accepted:
            raise ConfigError(f"optimizer.groups.{key} must end in an optimizer's key, such as .lr")
        if option in ("lr", "weight_decay"):
            check(f"optimizer.groups.{key}", value, Number)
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
    used = [group for group in groups.values() if group["params"]]
    if all("lr" in group for group in used):
        log.warning("every weight has its group's rate, so optimizer.lr and lr_find have no effect")
    return used


def make_scheduler(optimizer: Optimizer, node: Node, trainer: L.Trainer) -> dict[str, Any]:
    """Lightning's `lr_scheduler` dict, for a torch scheduler or for a function of the progress."""
    kind = resolve_target("scheduler", node)
    timing = {
        key: node[key] for key in FOR_LIGHTNING if key in node and not accepts_argument(kind, key)
    }
    node = {key: value for key, value in node.items() if key not in timing}
    for key, value in timing.items():
        check(f"scheduler.{key}", value, FOR_LIGHTNING[key])
    with as_config_error("trainer", (ValueError,), raised_in="lightning"):
        steps = max(trainer.estimated_stepping_batches, 1)

    if not accepts_argument(kind, "optimizer"):
        _refuse(timing, ("interval", "frequency", "monitor"), "it steps with each update")
        return {"scheduler": _schedule(optimizer, node, steps), "interval": "step", **timing}
    node = {**node, "_partial_": False}
    if isinstance(kind, type) and issubclass(kind, ReduceLROnPlateau):
        _refuse(timing, ("interval", "frequency"), "it steps after each validation")
        plateau = _plateau(optimizer, node, timing.get("monitor"))
        return {"scheduler": plateau, "frequency": lightning_internals.NEVER, **timing}
    _refuse(timing, ("monitor",), "only a plateau scheduler watches a score")
    timing.setdefault("interval", "step" if kind in (OneCycleLR, CyclicLR) else "epoch")
    calls = _calls(trainer, steps, timing["interval"], timing.get("frequency", 1))
    return {"scheduler": _torch_scheduler(optimizer, node, calls), **timing}


def _schedule(optimizer: Optimizer, node: Node, steps: float) -> Schedule:
    share = build("scheduler", node)
    with as_config_error("scheduler"):
        inspect.signature(share).bind(0.0)
    if resolve_target("scheduler", node) is constant:
        return Schedule(optimizer, constant, steps)
    _refuse_endless(steps)
    return Schedule(optimizer, share, steps)


def _plateau(optimizer: Optimizer, node: Node, monitor: str | None) -> ReduceLROnPlateau:
    if not str(monitor).startswith("val/"):
        raise ConfigError("scheduler.monitor must name a validation score, such as val/loss")
    plateau = build("scheduler", node, {"optimizer": optimizer})
    check_direction("scheduler", monitor, plateau.mode)
    return plateau


def _torch_scheduler(optimizer: Optimizer, node: Node, calls: float) -> Any:
    peaks = [group["lr"] for group in optimizer.param_groups]
    if len(set(peaks)) > 1 and isinstance(node.get("max_lr"), int | float):
        raise ConfigError("scheduler.max_lr would replace the rates of optimizer.groups")
    offered: dict[str, Any] = {"optimizer": optimizer, "max_lr": peaks}
    has_length = node.get("total_steps") or node.get("steps_per_epoch")
    if resolve_target("scheduler", node) is OneCycleLR and not has_length:
        _refuse_endless(calls)
    if calls < math.inf and not node.get("steps_per_epoch"):
        offered |= {"total_steps": calls, "T_max": calls}
    scheduler = build("scheduler", node, offered=offered)
    if getattr(scheduler, "total_steps", calls) < calls < math.inf:
        raise ConfigError(f"scheduler.total_steps is less than the run's {calls}. Leave it out.")
    return scheduler


def _calls(trainer: L.Trainer, steps: float, interval: str, frequency: int) -> float:
    """How often Lightning will step a scheduler, at most."""
    if steps == math.inf:
        return steps
    each_epoch = math.ceil(
        min(trainer.num_training_batches / trainer.accumulate_grad_batches, steps)
    )
    return math.ceil((steps if interval == "step" else steps / max(each_epoch, 1)) / frequency)


def start_schedulers(trainer: L.Trainer) -> None:
    for config in trainer.lr_scheduler_configs:
        # A resumed checkpoint may be of another scheduler, or of the first release, which had none.
        if isinstance(config.scheduler, Schedule) and (trainer.ckpt_path or trainer.global_step):
            config.scheduler.seek(trainer.global_step)
        validates = trainer.enable_validation and trainer.val_dataloaders != []
        if config.frequency == lightning_internals.NEVER and not validates:
            raise ConfigError(f"the scheduler watches {config.monitor}, but there is no validation")


def step_on_plateau(trainer: L.Trainer) -> None:
    """Lightning would do this after the epoch's checkpoint, so resuming would lose a step."""
    if trainer.state.fn != TrainerFn.FITTING or trainer.sanity_checking:
        return
    for config in trainer.lr_scheduler_configs:
        if config.frequency == lightning_internals.NEVER:
            scores = {key: float(value) for key, value in trainer.callback_metrics.items()}
            if config.monitor not in scores:
                choices = ", ".join(key for key in scores if key.startswith("val/"))
                raise ConfigError(f"scheduler.monitor must be one of {choices}")
            with as_config_error("scheduler"):
                config.scheduler.step(scores[str(config.monitor)])  # type: ignore[arg-type]


def _refuse(timing: Node, keys: tuple[str, ...], reason: str) -> None:
    if given := [key for key in keys if key in timing]:
        raise ConfigError(f"scheduler.{given[0]} doesn't apply to this scheduler: {reason}")


def _refuse_endless(steps: float) -> None:
    if steps == math.inf:
        raise ConfigError(
            "the schedule needs trainer.max_epochs or trainer.max_steps; or use scheduler=constant"
        )
