"""Chooses a run's task from its config: the built-in tagger, or a model of your own.

A task tells the generic training code how to build, save and report on one kind of model. This
file is the only link from that generic code to the tagger. The commands in docs/forking.md that
delete the tagger also remove each line that ends in the `# tagger` marker.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from padless.errors import ConfigError
from padless.shell.config.resolve import Config
from padless.shell.config.task_config import TaskConfig
from padless.shell.run_folder import Job
from padless.system.instantiate import resolve_target

if TYPE_CHECKING:
    from padless.shell.task import Task

# The config class of each task, which is imported only if the task is chosen. A LightningModule or
# a DataModule names its task in a `padless_task` attribute. Without that attribute, it gets "own".
TASKS = {
    "own": "padless.shell.config.task_config:TaskConfig",
    "tagging_data": "padless.tagging.run.config:TaggingDataTaskConfig",  # tagger
    "tagger": "padless.tagging.run.config:TaggerTaskConfig",  # tagger
}
# The task for each (config group, `_target_`) of this package. Looking it up here avoids importing
# the class, and with it PyTorch, which takes seconds.
BUILT_IN_TARGETS: dict[tuple[str, str | None], str] = {
    ("model", None): "tagger",  # tagger
    ("model", "padless.TaggingModule"): "tagger",  # tagger
    ("data", None): "tagging_data",  # tagger
    ("data", "padless.TaggingData"): "tagging_data",  # tagger
}


def choose_task(config: Config) -> str:
    """Return the name of the task for the config's `model._target_` and `data._target_`."""
    model_task = task_of("model", config.get("model"))
    data_task = task_of("data", config.get("data"))
    if model_task == "own":
        return data_task
    if data_task == "own":
        raise ConfigError(
            "data._target_ names a DataModule of your own, but the model is the tagger, which "
            "needs TaggingData or a subclass. Choose your own model too: model=NAME."
        )
    return model_task


def task_of(group: str, node: Config | None) -> str:
    """Return the task that the class in `node` asks for. `group` is "model" or "data"."""
    if not isinstance(node, dict):
        raise ConfigError(f"choose the {group}: {group}=NAME, for a file conf/{group}/NAME.yaml")
    target: Any = node.get("_target_")
    if target:
        target = str(target)
    if (group, target) in BUILT_IN_TARGETS:
        return BUILT_IN_TARGETS[group, target]
    return getattr(resolve_target(group, node), "padless_task", "own")


def task_config(name: str) -> TaskConfig:
    """Import the named task's config class, and return an instance."""
    if name not in TASKS:
        raise ConfigError(
            f"this run's task is {name}, which this package doesn't have. "
            "Open the run with the code that trained it."
        )
    return resolve_name(TASKS[name])()


def task_name(record: Config) -> str:
    """Return the task named in the contents of a run's run.json. The default is the tagger."""
    return record.get("task") or "tagger"


def task_for(job: Job) -> "Task":
    """Create the `Task` object that builds the job's data and model, and saves its results."""
    task_class = resolve_name(task_config(job.task).task_class)
    return task_class(job)
