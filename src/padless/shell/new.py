"""From a composed config to the job of a new run."""

from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from padless.shell.cluster import cluster_rank, is_requeued
from padless.shell.config.resolve import Config, carry_over, resolve
from padless.shell.folder import Job, RunFolder
from padless.shell.restart import is_restarted, launch_stamp
from padless.shell.resume import Resumption
from padless.system.notices import log
from padless.tagging.run.asked import asked_model_keys


def new_job(
    folder: str | Path, composed: DictConfig, settings: DictConfig, given: list[str]
) -> Job:
    """If a scheduler has started the same run again, the job goes on with it."""
    run, stamp = RunFolder(folder), launch_stamp(composed, given)
    restarted = is_restarted(run, stamp)
    if restarted and run.checkpoint.exists():
        return replace(Resumption(run, []).job(None), launch=stamp)
    if is_requeued() and not cluster_rank():
        log.warning("this job was requeued, and starts anew: %s has no checkpoint", run.folder)
    return Job(str(run.folder), new_config(composed, settings), given, restarted, stamp)


def new_config(composed: DictConfig, settings: DictConfig) -> Config:
    """With `init_from`, `model` is that model's, but for the keys that the user has set."""
    config = resolve(composed)
    if config["init_from"] is not None:
        from padless.tagging.saved.load import load_blueprint  # PyTorch is slow to import

        old = {"model": load_blueprint(config["init_from"]).config}
        config["model"] = carry_over(old, config, asked_model_keys(settings))["model"]
    return config
