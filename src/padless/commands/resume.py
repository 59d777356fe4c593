"""From `resume=RUN` and other overrides to the job that continues that run."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from padless.errors import ConfigError
from padless.shell.config import key_usage
from padless.shell.config.overrides import key_of, literal
from padless.shell.config.resolve import copy_overridden_keys, resolve
from padless.shell.config.resume import merge_overrides, refuse_changes
from padless.shell.run_folder import Job, RunFolder
from padless.system.imports import add_user_code_to_path
from padless.tasks import task_config, task_name


def extract_resume(overrides: list[str]) -> tuple[RunFolder | None, list[str]]:
    """The run that `resume=` names, if any, and the other overrides."""
    others = [override for override in overrides if key_of(override) != "resume"]
    named = [o.partition("=")[2] for o in overrides if o not in others and o != "resume=null"]
    if not named:
        return None, others
    path = Path(named[-1].strip("'\"")).expanduser().absolute()
    run = RunFolder(path.parent.parent if path.is_file() else path)
    if path.is_file() and path != run.checkpoint:
        raise ConfigError(
            "resume takes a run folder, and goes on from its own checkpoints/last.ckpt. "
            f"To start from other weights, use init_from={path}."
        )
    return run, others


class ResumedRun:
    def __init__(self, run: RunFolder, overrides: list[str]) -> None:
        self.run, self._saved, record = run, run.config(), run.record()
        self._task, recorded = task_name(record), record["overrides"]
        if "task" not in record:
            recorded = task_config(self._task).upgrade(self._saved, recorded)
        self._folders = record.get("config_folders") or []
        self.given = [o for o in overrides if not key_of(o).startswith("hydra")]
        self._merged = merge_overrides(recorded, self.given)

        # These are for Hydra to compose. The run's own config folders are searched again.
        self.overrides = [o for o in self._merged if key_of(o) != "sweep"]
        if searched := [o for o in overrides if key_of(o) == "hydra.searchpath"]:
            self.overrides += searched
        elif found := [literal(f"file://{f}") for f in self._folders if Path(f).is_dir()]:
            self.overrides.append(f"hydra.searchpath=[{','.join(found)}]")

    def job(self, composed: DictConfig | None = None, settings: Any = None) -> Job:
        """With nothing `given`, the saved config is enough, even if conf/ has changed."""
        config, task, folders = self._saved, task_config(self._task), self._folders
        if settings is not None:
            folders = list(dict.fromkeys([*key_usage.config_folders(settings), *folders]))
        add_user_code_to_path(*folders)
        if composed is not None and settings is not None:
            used = key_usage.used_keys(composed, settings, task.keys)
            key_usage.refuse_unused(composed, self.given, used)
            # A key that the run began with and has never used is no reason to refuse it now.
            earlier = [key_of(override) for override in self._merged if override not in self.given]
            task.check(now := resolve(composed), [*key_usage.referenced(composed), *earlier])
            # A key that takes a changed one by interpolation changes with it.
            changed = key_usage.with_dependents(composed, self.given)
            config = copy_overridden_keys(config, now, changed)
            refuse_changes(self._saved, config, task)
        task.resume(config, self.run)
        return Job(str(self.run.folder), config, self._merged, True, None, self._task, folders)
