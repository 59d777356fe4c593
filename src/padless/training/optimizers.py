"""Builds the optimizer and the learning-rate scheduler from the hyperparameters of a module."""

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
from padless.system.validation import NonNegativeFloat, PositiveInt, check, flatten
from padless.tagging.saved.score_names import check_direction
from padless.training.schedules import Schedule, constant

# The scheduler config keys that belong in Lightning's `lr_scheduler` dict, and their types.
LIGHTNING_KEYS = {
    "interval": Literal["step", "epoch"],
    "frequency": PositiveInt,
    "monitor": str,
    "name": str,
}
TRANSFORMER_LR_KEY = "inputs.transformer.lr"  # A fine-tuned transformer's key in optimizer.groups.


def make_optimizer(module: Any, may_fuse: bool = True) -> Optimizer:
    """Build the module's optimizer. With `may_fuse`, default to `fused=True` where supported."""
    node = module.hparams["optimizer"]
    options = {key: value for key, value in node.items() if key != "groups"}
    options["_partial_"] = True
    if module.hparams["lr"] is not None:
        options["lr"] = module.hparams["lr"]
    factory = build("optimizer", options)
    accepted = inspect.signature(factory).parameters
    if may_fuse and "fused" in accepted and module.device.type != "mps":
        # A fused step is several times as fast. A `fused` value in the config takes precedence.
        factory = partial(factory, **{"fused": True, **factory.keywords})

    group_settings = flatten(node.get("groups") or {})
    transformer = module.vocabulary.transformer
    if transformer and not transformer.is_frozen:
        if TRANSFORMER_LR_KEY in group_settings:
            raise ConfigError(
                f"optimizer.groups.{TRANSFORMER_LR_KEY} is set by transformer.lr. "
                "Remove it, and set transformer.lr instead."
            )
        group_settings[TRANSFORMER_LR_KEY] = transformer.lr
    groups = _parameter_groups(module, group_settings, accepted) if group_settings else []
    parameters = groups or module.parameters()
    with as_config_error("optimizer"):
        # torch validates an optimizer's defaults, but not the values of a parameter group. So
        # validate each group by building a throwaway optimizer with its values as the defaults.
        for group in groups:
            group_options = {key: group[key] for key in group.keys() - {"name", "params"}}
            factory(group["params"], **group_options)
        return factory(parameters)


def _parameter_groups(module: nn.Module, settings: Node, accepted: Mapping) -> list[dict[str, Any]]:
    """Turn `optimizer.groups` into torch's parameter groups. `accepted` has the valid options.

    For example, `{"embedder.words.lr": 0.01}` gives the word embedding its own learning rate. Each
    parameter joins the most specific group that contains it, or else the group "others".
    """
    groups: dict[str, dict[str, Any]] = {"": {"name": "others", "params": []}}
    for key, value in flatten(settings).items():
        part, _, option = key.rpartition(".")
        if not part or option not in accepted:
            raise ConfigError(
                f"optimizer.groups.{key} must name a part of the network, and must end in an "
                "option of the optimizer, as in optimizer.groups.embedder.lr"
            )
        if option in ("lr", "weight_decay"):
            check(f"optimizer.groups.{key}", value, NonNegativeFloat)
        groups.setdefault(part, {"name": part, "params": []})[option] = value

    for name, weight in module.named_parameters():
        path = f"{name.removeprefix('network.')}."
        matching_parts = [part for part in groups if path.startswith(f"{part}.")]
        groups[max(matching_parts, key=len, default="")]["params"].append(weight)
    empty_parts = [part for part, group in groups.items() if part and not group["params"]]
    if empty_parts:
        raise ConfigError(
            f"optimizer.groups.{empty_parts[0]} has no weights. Name a part of the network, such "
            "as embedder, embedder.words, encoder or head."
        )
    used_groups = [group for group in groups.values() if group["params"]]
    if all("lr" in group for group in used_groups):
        log.warning(
            "every weight is in a parameter group with its own learning rate, so optimizer.lr and "
            "lr_find have no effect"
        )
    return used_groups


def make_scheduler(optimizer: Optimizer, node: Node, trainer: L.Trainer) -> dict[str, Any]:
    """Build the scheduler that `node` configures, and return Lightning's `lr_scheduler` dict.

    The `_target_` is a torch scheduler class, or a function like those in schedules.py.
    """
    target = resolve_target("scheduler", node)
    lightning_options = {
        key: node[key]
        for key in LIGHTNING_KEYS
        if key in node and not accepts_argument(target, key)
    }
    node = {key: value for key, value in node.items() if key not in lightning_options}
    for key, value in lightning_options.items():
        check(f"scheduler.{key}", value, LIGHTNING_KEYS[key])
    with as_config_error("trainer", (ValueError,), raised_in="lightning"):
        total_steps = max(trainer.estimated_stepping_batches, 1)  # inf if the run has no limit

    if not accepts_argument(target, "optimizer"):  # The target is a schedule function.
        _reject_keys(
            lightning_options,
            ("interval", "frequency", "monitor"),
            "it steps with each update of the weights",
        )
        schedule = _function_scheduler(optimizer, node, total_steps)
        return {"scheduler": schedule, "interval": "step", **lightning_options}

    node = {**node, "_partial_": False}
    if isinstance(target, type) and issubclass(target, ReduceLROnPlateau):
        _reject_keys(lightning_options, ("interval", "frequency"), "it steps after each validation")
        plateau = _plateau_scheduler(optimizer, node, lightning_options.get("monitor"))
        # With this frequency, Lightning never steps the scheduler. `step_on_plateau` does that.
        return {"scheduler": plateau, "frequency": lightning_internals.NEVER, **lightning_options}

    _reject_keys(lightning_options, ("monitor",), "only a plateau scheduler watches a score")
    default_interval = "step" if target in (OneCycleLR, CyclicLR) else "epoch"
    interval = lightning_options.setdefault("interval", default_interval)
    frequency = lightning_options.get("frequency", 1)
    num_calls = _count_scheduler_steps(trainer, total_steps, interval, frequency)
    return {"scheduler": _torch_scheduler(optimizer, node, num_calls), **lightning_options}


def _function_scheduler(optimizer: Optimizer, node: Node, total_steps: float) -> Schedule:
    """Build a scheduler that follows a schedule function over `total_steps` optimizer steps."""
    function = build("scheduler", node)
    with as_config_error("scheduler"):
        inspect.signature(function).bind(0.0)  # This fails if the config lacks an argument.
    if resolve_target("scheduler", node) is constant:
        return Schedule(optimizer, constant, total_steps)
    _require_finite_run(total_steps)
    return Schedule(optimizer, function, total_steps)


def _plateau_scheduler(optimizer: Optimizer, node: Node, monitor: str | None) -> ReduceLROnPlateau:
    """Build a `ReduceLROnPlateau`, and check that its `mode` suits the monitored score."""
    if not str(monitor).startswith("val/"):
        raise ConfigError("scheduler.monitor must name a validation score, such as val/loss")
    plateau = build("scheduler", node, {"optimizer": optimizer})
    check_direction("scheduler", monitor, plateau.mode)
    return plateau


def _torch_scheduler(optimizer: Optimizer, node: Node, num_calls: float) -> Any:
    """Build a torch scheduler, with `max_lr`, `total_steps` and `T_max` defaulting to the run's."""
    peak_lrs = [group["lr"] for group in optimizer.param_groups]
    if len(set(peak_lrs)) > 1 and isinstance(node.get("max_lr"), int | float):
        raise ConfigError(
            "scheduler.max_lr would replace the learning rates of optimizer.groups. "
            "Leave it out, and each group peaks at its own rate."
        )
    defaults: dict[str, Any] = {"optimizer": optimizer, "max_lr": peak_lrs}
    has_length = node.get("total_steps") or node.get("steps_per_epoch")
    if resolve_target("scheduler", node) is OneCycleLR and not has_length:
        _require_finite_run(num_calls)
    if num_calls < math.inf and not node.get("steps_per_epoch"):
        defaults |= {"total_steps": num_calls, "T_max": num_calls}
    scheduler = build("scheduler", node, offered=defaults)
    if getattr(scheduler, "total_steps", num_calls) < num_calls < math.inf:
        raise ConfigError(
            f"scheduler.total_steps is less than the run's number of steps, {num_calls}. "
            "Leave out total_steps, steps_per_epoch and epochs, and the schedule spans the run."
        )
    return scheduler


def _count_scheduler_steps(
    trainer: L.Trainer, total_steps: float, interval: str, frequency: int
) -> float:
    """Return the most times that Lightning will call the scheduler's `step`. It may be inf."""
    if total_steps == math.inf:
        return total_steps
    steps_per_epoch = math.ceil(
        min(trainer.num_training_batches / trainer.accumulate_grad_batches, total_steps)
    )
    intervals = total_steps if interval == "step" else total_steps / max(steps_per_epoch, 1)
    return math.ceil(intervals / frequency)


def start_schedulers(trainer: L.Trainer) -> None:
    """Move each `Schedule` to the current step, and check that a plateau scheduler can work."""
    for config in trainer.lr_scheduler_configs:
        # Use the Trainer's step, because a resumed checkpoint may hold the state of a different
        # scheduler, or no scheduler state at all if the first release of padless wrote it.
        if isinstance(config.scheduler, Schedule) and (trainer.ckpt_path or trainer.global_step):
            config.scheduler.seek(trainer.global_step)
        has_validation = trainer.enable_validation and trainer.val_dataloaders != []
        if config.frequency == lightning_internals.NEVER and not has_validation:
            raise ConfigError(
                f"the scheduler watches {config.monitor}, but there is no validation. "
                "Turn validation on, or choose another scheduler."
            )


def step_on_plateau(trainer: L.Trainer) -> None:
    """Step each `ReduceLROnPlateau` right after validation.

    Lightning would step it after saving the epoch's checkpoint, so a resumed run would miss a step.
    """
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


def _reject_keys(options: Node, keys: tuple[str, ...], reason: str) -> None:
    """Raise if `options` sets any of `keys`, which this scheduler would ignore."""
    for key in keys:
        if key in options:
            raise ConfigError(f"scheduler.{key} doesn't apply to this scheduler: {reason}")


def _require_finite_run(steps: float) -> None:
    """Raise if the run has no step or epoch limit, since a schedule needs the run's length."""
    if steps == math.inf:
        raise ConfigError(
            "the learning-rate schedule needs trainer.max_epochs or trainer.max_steps to know the "
            "length of the run. Set one of them, or use scheduler=constant."
        )
