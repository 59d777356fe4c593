"""The part of a task that handles its config, and that is used before PyTorch is imported."""

from typing import Any

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config.resolve import Config
from padless.shell.run_folder import RunFolder


class TaskConfig:
    """Hooks that validate and complete the config of one kind of run (a task).

    This base class suits any LightningModule and LightningDataModule, and the tagger subclasses it.
    The hooks change `config` in place.
    """

    task_class = "padless.shell.task:Task"  # the class that builds and reports the run
    keys: tuple[str, ...] = ()  # the top-level config keys that it reads, besides `SHELL_KEYS`
    # The advice in the error for a key that can't change on resume.
    instead_of_resuming = "Start a new run instead."

    def check(self, config: Config, referenced_keys: list[str]) -> None:
        """Raise a `ConfigError` for an invalid value, and make paths absolute.

        `referenced_keys` are used by other keys as `${...}`, so they aren't unknown keys.
        """

    def begin(self, config: Config, hydra_config: DictConfig) -> None:
        """Complete the config of a new run."""

    def upgrade(self, config: Config, overrides: list[str]) -> list[str]:
        """Update an old run's config (its run.json names no task), and return its overrides."""
        return overrides

    def resume(self, config: Config, run: RunFolder) -> None:
        """Complete the config of a resumed run."""

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        """Return this task's config keys that can't change on resume, as `{reason: keys}`."""
        return {}

    def headings(self, metrics: list[str]) -> dict[str, str]:
        """Return the metrics that `padless report` compares, mapped to their column headings."""
        return {key: key for key in metrics}

    def format_of(self, metric: str) -> str:
        """Return the format specifier with which `padless report` prints the metric."""
        return ".4g"

    def use_splits(self, splits: dict[str, Any], config: Config, run: RunFolder) -> Any:
        """Turn the data passed to `padless.train` into `(overrides, {path: text to write})`."""
        raise ConfigError(
            "the train, val and test arguments work only with TaggingData. To configure a "
            "DataModule of your own, use overrides."
        )
