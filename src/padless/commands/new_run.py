"""Turning the config that Hydra has composed into the validated `Job` of a new run."""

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
    folder: str | Path, composed: DictConfig, hydra_config: DictConfig, overrides: list[str]
) -> Job:
    """Return the job of a new run in `folder`.

    If SLURM, submitit or torchrun has restarted this command, the job resumes the earlier attempt.
    """
    run = RunFolder(folder)
    launch = launch_id(composed, overrides)
    restarted = is_restarted(run, launch)
    if restarted and run.checkpoint.exists():
        return replace(ResumedRun(run, []).job(), launch=launch)
    if is_requeued() and not cluster_rank():
        log.warning("this job was requeued, and starts anew: %s has no checkpoint", run.folder)
    job = validated_job(composed, hydra_config, overrides)
    return replace(job, folder=str(run.folder), resume=restarted, launch=launch)


def validated_job(composed: DictConfig, hydra_config: DictConfig, overrides: list[str]) -> Job:
    """Validate the config, and return a job that has no run folder yet.

    The job's config keeps only the top-level keys that the chosen task uses.
    """
    folders = key_usage.config_folders(hydra_config)
    add_user_code_to_path(*folders)
    config = resolve(composed)
    task_name = choose_task(config)
    task = task_config(task_name)
    used = key_usage.used_keys(composed, hydra_config, task.keys)
    key_usage.refuse_unused(composed, overrides, used)
    unused = [key for key in config if not key_usage.overlaps(key, used)]
    # Composing the default config is slow, and the tagger needs it only if a key is unused.
    if task_name != "tagger" or set(unused) - {"paths"}:
        defaults = key_usage.default_config(hydra_config)
        key_usage.refuse_unused_in_files(composed, defaults, [*used, "paths"])
        for group in ("model", "data"):
            # After `model._target_=mine.Module` alone, the group still has the tagger's default
            # keys, which the user's class doesn't take. Keep only the keys that the user has set.
            default_node = {"_target_": defaults.get(f"{group}._target_")}
            # The task "own" stands for a class of the user's, as opposed to the tagger.
            default_is_own = not default_node["_target_"] or task_of(group, default_node) == "own"
            if task_of(group, config[group]) == "own" and not default_is_own:
                user_keys = key_usage.user_set_keys(hydra_config, group)
                config[group] = copy_overridden_keys({group: {}}, config, user_keys)[group]
    config = {key: value for key, value in config.items() if key not in unused}
    task.check(config, key_usage.referenced(composed))
    task.begin(config, hydra_config)
    return Job(".", config, overrides, task=task_name, config_folders=folders)
