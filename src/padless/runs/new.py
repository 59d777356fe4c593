"""From a composed config to the job of a new run."""

from pathlib import Path

from omegaconf import DictConfig

from padless.config.asked import asked_model_keys
from padless.config.resolve import Config, carry_over, resolve
from padless.runs.folder import Job, RunFolder
from padless.runs.resume import Resumption


def new_job(
    folder: str | Path, composed: DictConfig, settings: DictConfig, given: list[str]
) -> Job:
    """If a scheduler has started the same run again, the job goes on with it."""
    run = RunFolder(folder)
    if not run.is_restarted_by(given):
        return Job(str(run.folder), new_config(composed, settings), given)
    if run.checkpoint.exists():
        return Resumption(run, []).job(None)
    return Job(str(run.folder), new_config(composed, settings), given, resume=True)


def new_config(composed: DictConfig, settings: DictConfig) -> Config:
    """With `init_from`, `model` is that model's, but for the keys that the user has set."""
    config = resolve(composed)
    if config["init_from"] is not None:
        from padless.saved.load import load_blueprint  # PyTorch is slow to import

        old = {"model": load_blueprint(config["init_from"]).config}
        config["model"] = carry_over(old, config, asked_model_keys(settings))["model"]
    return config
