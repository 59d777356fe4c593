"""Which overrides a resumed run can honour."""

from padless.errors import ConfigError
from padless.shell.config.overrides import key_of
from padless.shell.config.resolve import Config, carry_over
from padless.system.settings import flatten
from padless.system.targets import nodes_in, takes, target_of

WHOLE_RECIPES = ("experiment", "debug", "sweep")
FIXED = {
    "the saved weights and vocabulary depend on it": (
        "model",
        "vocabulary",
        "vectors",
        "transformer",
        "init_from",
        "data.scheme",
        "data.feature_columns",
    ),
    "the order of the batches depends on it": (
        "seed",
        "batching",
        "trainer.devices",
        "trainer.num_nodes",
        "trainer.accumulate_grad_batches",
        "trainer.limit_train_batches",
        "trainer.overfit_batches",
    ),
    "the run's sentences depend on it": ("data.folds", "data.fold"),
    "the optimizer's saved state holds it": ("optimizer",),
}


def merge_overrides(recorded: list[str], given: list[str]) -> list[str]:
    for override in given:
        if key_of(override) in WHOLE_RECIPES and override not in recorded:
            raise ConfigError(f"can't resume with {override}: give the single keys to change")
    replaced = set(map(key_of, given))
    return [override for override in recorded if key_of(override) not in replaced] + given


def resumed_config(saved: Config, composed: Config, given: list[str]) -> Config:
    """The saved config with the given overrides. Changed data is caught later, by its content."""
    config = carry_over(saved, composed, given)
    before, after = flatten(saved), flatten(config)
    fixed = FIXED | _fixed_by_scheduler(saved) | _fixed_by_scheduler(config)
    for key in {**before, **after}:
        if before.get(key) == after.get(key):
            continue
        for reason, groups in fixed.items():
            if key == "optimizer.lr" and key not in groups:  # a `Schedule` follows a new peak
                continue
            if any(f"{key}.".startswith(f"{group}.") for group in groups):
                raise ConfigError(
                    f"can't resume with {key}={after.get(key)}, as it was {before.get(key)} and "
                    f"{reason}. To start a new run from this one's model, use init_from."
                )
    return config


def _fixed_by_scheduler(config: Config) -> dict[str, tuple[str, ...]]:
    """Torch's schedulers have state. Functions of the progress, such as `linear`, have none."""
    fixed: dict[str, tuple[str, ...]] = {}
    length = ("trainer.max_epochs", "trainer.max_steps")
    for node in nodes_in(config["scheduler"]):
        kind = target_of("scheduler", node)
        if takes(kind, "optimizer"):
            fixed["the scheduler's saved state holds it"] = ("scheduler", "optimizer.lr")
        if any(takes(kind, key) and node.get(key) is None for key in ("total_steps", "T_max")):
            fixed["the scheduler is laid out for it"] = length
    for node in nodes_in(config.get("callbacks")):
        if str(node["_target_"]).endswith(".StochasticWeightAveraging"):
            fixed["SWA is laid out for it"] = ("trainer.max_epochs",)
    return fixed
