"""Which overrides a resumed run can honour."""

from padless.errors import ConfigError
from padless.shell.config.overrides import key_of
from padless.shell.config.resolve import Config
from padless.shell.config.task_config import TaskConfig
from padless.system.instantiate import nodes_in
from padless.system.validation import flatten

WHOLE_RECIPES = ("experiment", "debug", "sweep")
FIXED = {
    "the saved weights depend on it": ("model", "data._target_"),
    "it has chosen the best weights so far": ("monitor",),
    "the order of the batches depends on it": (
        "seed",
        "trainer.devices",
        "trainer.num_nodes",
        "trainer.accumulate_grad_batches",
        "trainer.limit_train_batches",
        "trainer.overfit_batches",
    ),
}


def merge_overrides(recorded: list[str], given: list[str]) -> list[str]:
    for override in given:
        if key_of(override) in WHOLE_RECIPES and override not in recorded:
            raise ConfigError(f"can't resume with {override}: give the single keys to change")
    replaced = set(map(key_of, given))
    return [override for override in recorded if key_of(override) not in replaced] + given


def refuse_changes(saved: Config, config: Config, task: TaskConfig) -> None:
    """Refuse a change that the saved state would undo, or that would spoil it."""
    before, after = flatten(saved), flatten(config)
    fixed = [*FIXED.items(), *task.fixed_keys(saved).items(), *task.fixed_keys(config).items()]
    for node in nodes_in([saved.get("callbacks"), config.get("callbacks")]):
        if str(node["_target_"]).endswith(".StochasticWeightAveraging"):
            fixed.append(("SWA is laid out for it", ("trainer.max_epochs",)))
    for key in {**before, **after}:
        for reason, groups in fixed if before.get(key) != after.get(key) else ():
            if any(f"{key}.".startswith(f"{group}.") for group in groups):
                raise ConfigError(
                    f"can't resume with {key}={after.get(key)}, as it was {before.get(key)} and "
                    f"{reason}. {task.instead_of_resuming}"
                )
