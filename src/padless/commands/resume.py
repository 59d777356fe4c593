"""Turning `resume=RUN` and any other overrides into the `Job` that continues that run."""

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
    """Return the run folder that `resume=` names, or None, and the remaining overrides."""
    others = []
    resume_paths = []
    for override in overrides:
        if key_of(override) != "resume":
            others.append(override)
        elif override != "resume=null":
            resume_paths.append(override.partition("=")[2])
    if not resume_paths:
        return None, others
    path = Path(resume_paths[-1].strip("'\"")).expanduser().absolute()
    # RUN/checkpoints/last.ckpt is accepted in place of RUN.
    run = RunFolder(path.parent.parent if path.is_file() else path)
    if path.is_file() and path != run.checkpoint:
        raise ConfigError(
            "resume takes a run folder, and continues from that run's checkpoints/last.ckpt. "
            f"To start from other weights, use init_from={path}."
        )
    return run, others


class ResumedRun:
    """A saved run to resume, with the overrides that the user has given for resuming it.

    If there are `new_overrides`, compose a config from `hydra_overrides` and pass it to `job`.
    """

    def __init__(self, run: RunFolder, overrides: list[str]) -> None:
        self.run = run
        self._saved_config = run.config()
        record = run.record()
        self._task_name = task_name(record)
        recorded = record["overrides"]
        if "task" not in record:  # The run is from an older release.
            recorded = task_config(self._task_name).upgrade(self._saved_config, recorded)
        self._config_folders = record.get("config_folders") or []
        self.new_overrides = [item for item in overrides if not key_of(item).startswith("hydra")]
        self._all_overrides = merge_overrides(recorded, self.new_overrides)

        self.hydra_overrides = [item for item in self._all_overrides if key_of(item) != "sweep"]
        search_path = [item for item in overrides if key_of(item) == "hydra.searchpath"]
        if search_path:
            self.hydra_overrides += search_path
        else:  # Search the config folders that the run began with.
            urls = [
                literal(f"file://{path}") for path in self._config_folders if Path(path).is_dir()
            ]
            if urls:
                self.hydra_overrides.append(f"hydra.searchpath=[{','.join(urls)}]")

    def job(self, composed: DictConfig | None = None, hydra_config: Any = None) -> Job:
        """Return the job that continues the run.

        Only the keys that the new overrides change are taken from `composed`. All other keys come
        from the run's saved config, so later edits to conf/ don't affect the run.
        """
        config = self._saved_config
        task = task_config(self._task_name)
        folders = self._config_folders
        if hydra_config is not None:
            folders = list(dict.fromkeys([*key_usage.config_folders(hydra_config), *folders]))
        add_user_code_to_path(*folders)
        if composed is not None and hydra_config is not None:
            used = key_usage.used_keys(composed, hydra_config, task.keys)
            key_usage.refuse_unused(composed, self.new_overrides, used)
            # Treat the run's original overrides as referenced, so that an unused key among them
            # doesn't prevent resuming.
            old_keys = [
                key_of(item) for item in self._all_overrides if item not in self.new_overrides
            ]
            new_config = resolve(composed)
            task.check(new_config, [*key_usage.referenced(composed), *old_keys])
            # A key whose value is `${other}` changes when `other` is overridden.
            changed_keys = key_usage.with_dependents(composed, self.new_overrides)
            config = copy_overridden_keys(config, new_config, changed_keys)
            refuse_changes(self._saved_config, config, task)
        task.resume(config, self.run)
        return Job(
            str(self.run.folder),
            config,
            self._all_overrides,
            resume=True,
            task=self._task_name,
            config_folders=folders,
        )
