"""Checking which config keys may be changed when a run is resumed."""

from padless.errors import ConfigError
from padless.shell.config.overrides import key_of
from padless.shell.config.resolve import Config
from padless.shell.config.task_config import TaskConfig
from padless.system.instantiate import nodes_in
from padless.system.validation import flatten

PRESET_GROUPS = ("experiment", "debug", "sweep")  # config groups that set many keys at once
# The config keys that can't change on resume, listed under the reason that the error gives.
FIXED_KEYS = {
    "the saved weights depend on it": ("model", "data._target_"),
    "the best weights so far were chosen with it": ("monitor",),
    "the order of the batches depends on it": (
        "seed",
        "trainer.devices",
        "trainer.num_nodes",
        "trainer.accumulate_grad_batches",
        "trainer.limit_train_batches",
        "trainer.overfit_batches",
    ),
}


def merge_overrides(recorded: list[str], new: list[str]) -> list[str]:
    """Return a run's recorded overrides plus the new overrides, which win for the same key."""
    for override in new:
        if key_of(override) in PRESET_GROUPS and override not in recorded:
            raise ConfigError(
                f"can't resume with {override}, which sets many keys at once. Override the single "
                "keys that you want to change."
            )
    new_keys = set(map(key_of, new))
    return [override for override in recorded if key_of(override) not in new_keys] + new


def refuse_changes(saved: Config, config: Config, task: TaskConfig) -> None:
    """Raise a `ConfigError` if `config` differs from `saved` in a key that must stay fixed.

    Loading the checkpoint would undo such a change, or the change would invalidate the checkpoint.
    """
    before = flatten(saved)
    after = flatten(config)
    fixed = [*FIXED_KEYS.items(), *task.fixed_keys(saved).items(), *task.fixed_keys(config).items()]
    for node in nodes_in([saved.get("callbacks"), config.get("callbacks")]):
        if str(node["_target_"]).endswith(".StochasticWeightAveraging"):
            swa_reason = "the schedule of stochastic weight averaging (SWA) depends on it"
            fixed.append((swa_reason, ("trainer.max_epochs",)))
    changed_keys = [key for key in before | after if before.get(key) != after.get(key)]
    for key in changed_keys:
        for reason, fixed_keys in fixed:
            if any(f"{key}.".startswith(f"{fixed_key}.") for fixed_key in fixed_keys):
                raise ConfigError(
                    f"can't resume with {key}={after.get(key)}: the saved value is "
                    f"{before.get(key)}, and {reason}. {task.instead_of_resuming}"
                )
