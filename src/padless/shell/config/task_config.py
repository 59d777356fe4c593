"""What the commands need to know of a task before PyTorch is imported."""

from typing import Any

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config.resolve import Config
from padless.shell.run_folder import RunFolder


class TaskConfig:
    """For any LightningModule and LightningDataModule. A kind of task overrides what differs."""

    task_class = "padless.shell.task:Task"
    keys: tuple[str, ...] = ()  # the top-level keys that it reads, besides the shell's
    instead_of_resuming = "Start a new run instead."

    def check(self, config: Config, helpers: list[str]) -> None:
        """Refuse bad values, and make paths absolute. Other keys take `helpers` as ${...}."""

    def begin(self, config: Config, settings: DictConfig) -> None:
        """Complete the config of a new run. `settings` are Hydra's own."""

    def upgrade(self, config: Config, overrides: list[str]) -> list[str]:
        """Update the config of a run that names no task, and return its updated overrides."""
        return overrides

    def resume(self, config: Config, run: RunFolder) -> None:
        """Complete the config of a resumed run."""

    def fixed_keys(self, config: Config) -> dict[str, tuple[str, ...]]:
        """The keys that a resumed run can't change, besides the shell's, by the reason why."""
        return {}

    def headings(self, metrics: list[str]) -> dict[str, str]:
        """The metrics that `padless report` compares, each with its heading."""
        return {key: key for key in metrics}

    def format_of(self, metric: str) -> str:
        return ".4g"

    def use_splits(self, splits: dict[str, Any], config: Config, run: RunFolder) -> Any:
        """Turn the splits that `padless.train` was given into overrides, and files to write."""
        raise ConfigError(
            "train, val and test are for TaggingData. Use overrides for your own data."
        )
