"""Which kind of run a config asks for. Only here does the shell meet the tagger.

The commands in docs/forking.md that delete the tagger also remove each line marked `# tagger`.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from padless.errors import ConfigError
from padless.shell.config.resolve import Config
from padless.shell.config.task_config import TaskConfig
from padless.shell.run_folder import Job
from padless.system.instantiate import resolve_target

if TYPE_CHECKING:
    from padless.shell.task import Task

# A module or a DataModule chooses one of these by its `padless_task` attribute.
# Each is imported only if it is chosen.
TASKS = {
    "own": "padless.shell.config.task_config:TaskConfig",
    "tagging_data": "padless.tagging.run.config:TaggingDataConfig",  # tagger
    "tagger": "padless.tagging.run.config:TaggerConfig",  # tagger
}
# The answers for these targets are known without importing PyTorch, which takes seconds.
BUILT_IN: dict[tuple[str, str | None], str] = {
    ("model", None): "tagger",  # tagger
    ("model", "padless.TaggingModule"): "tagger",  # tagger
    ("data", None): "tagging_data",  # tagger
    ("data", "padless.TaggingData"): "tagging_data",  # tagger
}


def choose_task(config: Config) -> str:
    """The name of the task that `model._target_` and `data._target_` add up to."""
    model, data = (task_of(group, config.get(group)) for group in ("model", "data"))
    if model == "own":
        return data
    if data == "own":
        raise ConfigError(
            "data._target_ names a DataModule of your own, but the model is the tagger, which "
            "needs TaggingData or a subclass. Choose your own model too: model=NAME."
        )
    return model


def task_of(group: str, node: Config | None) -> str:
    if not isinstance(node, dict):
        raise ConfigError(f"choose the {group}: {group}=NAME, for a file conf/{group}/NAME.yaml")
    known = BUILT_IN.get((group, node.get("_target_") and str(node["_target_"])))
    return known or getattr(resolve_target(group, node), "padless_task", "own")


def task_config(name: str) -> TaskConfig:
    if name not in TASKS:
        raise ConfigError(f"this run's task is {name}, which this package doesn't have")
    return resolve_name(TASKS[name])()


def task_name(record: Config) -> str:
    """The task of a run, from its run.json. A run that names none is one of the tagger."""
    return record.get("task") or "tagger"


def task_for(job: Job) -> "Task":
    return resolve_name(task_config(job.task).task_class)(job)
