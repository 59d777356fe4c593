"""From a composed config to the job of a new run."""

from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from padless.commands.resume import ResumedRun
from padless.shell.cluster import cluster_rank, is_requeued
from padless.shell.config import key_usage
from padless.shell.config.resolve import copy_overridden_keys, resolve
from padless.shell.restart import is_restarted, launch_id
from padless.shell.run_folder import Job, RunFolder
from padless.system.imports import add_user_code_to_path
from padless.system.notices import log
from padless.tasks import choose_task, task_config, task_of


def new_job(
    folder: str | Path, composed: DictConfig, settings: DictConfig, given: list[str]
) -> Job:
    """If a scheduler has started the same run again, the job goes on with it."""
    run, stamp = RunFolder(folder), launch_id(composed, given)
    restarted = is_restarted(run, stamp)
    if restarted and run.checkpoint.exists():
        return replace(ResumedRun(run, []).job(), launch=stamp)
    if is_requeued() and not cluster_rank():
        log.warning("this job was requeued, and starts anew: %s has no checkpoint", run.folder)
    job = validated_job(composed, settings, given)
    return replace(job, folder=str(run.folder), resume=restarted, launch=stamp)


def validated_job(composed: DictConfig, settings: DictConfig, given: list[str]) -> Job:
    """A job with no folder yet. Its config has just the keys that the chosen task uses."""
    folders = key_usage.config_folders(settings)
    add_user_code_to_path(*folders)
    config = resolve(composed)
    name = choose_task(config)
    task = task_config(name)
    used = key_usage.used_keys(composed, settings, task.keys)
    key_usage.refuse_unused(composed, given, used)
    unused = [key for key in config if not key_usage.overlaps(key, used)]
    # Composing the defaults takes time, and a tagger's run with no unused key can skip it.
    if name != "tagger" or set(unused) - {"paths"}:
        defaults = key_usage.default_config(settings)
        key_usage.refuse_unused_in_files(composed, defaults, [*used, "paths"])
        for group in ("model", "data"):
            # `model._target_=mine.Module` by itself leaves the tagger's default keys behind.
            default = {"_target_": defaults.get(f"{group}._target_")}
            was_own = not default["_target_"] or task_of(group, default) == "own"
            if task_of(group, config[group]) == "own" and not was_own:
                asked = key_usage.asked_keys(settings, group)
                config[group] = copy_overridden_keys({group: {}}, config, asked)[group]
    config = {key: value for key, value in config.items() if key not in unused}
    task.check(config, key_usage.referenced(composed))
    task.begin(config, settings)
    return Job(".", config, given, task=name, config_folders=folders)
