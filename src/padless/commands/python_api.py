"""`padless.train`: what `python train.py` does, as one call from a program or a notebook."""

import random
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from hydra.types import RunMode

from padless.commands.job import run_job
from padless.commands.new_run import new_job
from padless.commands.resume import ResumedRun, extract_resume
from padless.errors import ConfigError, Stopped
from padless.shell.config.compose import compose
from padless.shell.config.key_usage import config_folders
from padless.shell.config.overrides import key_of, quote_override
from padless.shell.config.resolve import resolve
from padless.shell.run_folder import Job, RunFolder
from padless.system import atomic
from padless.system.imports import add_user_code_to_path
from padless.system.signals import handlers_restored
from padless.tasks import choose_task, task_config

HYDRA_KEYS = ("hydra.run.dir", "hydra.searchpath")  # the others steer a command line or a sweep


@dataclass
class Run:
    """A finished run: its folder, and what its `metrics.json` holds."""

    folder: Path
    metrics: dict[str, float]

    @cached_property
    def tagger(self) -> Any:
        """The saved model of a tagger's run. This process has just run its code, so trust it."""
        return resolve_name("padless:load")(self.folder, trust_code=True)


def train(
    train: Any = None,
    val: Any = None,
    test: Any = None,
    *,
    overrides: Sequence[str] = (),
    folder: str | Path | None = None,
) -> Run:
    """Train, and leave the usual run folder. `overrides` are those of `train.py`.

    The splits are for the tagger. Each is a path, a list of paths, or a list of `(tokens, tags)`
    pairs or of `Sentence`s. Without `train`, the overrides choose the data, or `resume=` a run.
    """
    if not isinstance(overrides, list | tuple) or not all(
        isinstance(item, str) for item in overrides
    ):
        raise ConfigError('overrides must be a list of strings, such as ["model/head=crf"]')
    for key in map(key_of, overrides):
        if key.startswith(("hydra.", "hydra/")) and key not in HYDRA_KEYS:
            raise ConfigError(f"{key} is for the command line. In Python, sweep with a loop.")
    if val is False:  # as TaggingData takes it
        raise ConfigError("to go without validation, override trainer.limit_val_batches=0")
    splits = {"train": train, "val": val, "test": test}
    given = {name: split for name, split in splits.items() if split is not None}
    resumed, others = extract_resume([*overrides])
    others = [quote_override(override) for override in others]

    if resumed is None:
        job = _new_job(given, others, folder)
    elif given or folder is not None:
        raise ConfigError("resume= continues a run in its own folder, on its own data")
    else:
        resumption = ResumedRun(resumed, others)
        job = resumption.job(*compose(resumption.overrides)) if others else resumption.job()
    with _as_a_guest():
        return Run(job.run.folder, run_job(job, owns_process=False))


def _new_job(splits: dict[str, Any], overrides: list[str], folder: str | Path | None) -> Job:
    keys = set(map(key_of, overrides))
    twice = {f"data.{name}" for name in splits} | ({"hydra.run.dir"} if folder else set())
    if repeated := sorted(keys & twice):
        raise ConfigError(f"{repeated[0]} is given twice: as an argument, and in overrides")
    overrides = ["data=files"] * ("train" in splits and "data" not in keys) + overrides
    composed, settings = compose(overrides)
    if settings.mode == RunMode.MULTIRUN:
        raise ConfigError("sweep= is for the command line. In Python, sweep with a loop.")
    run = RunFolder(folder or settings.run.dir)

    kept: dict[Path, str] = {}
    if splits:
        add_user_code_to_path(*config_folders(settings))
        config = resolve(composed)
        paths, kept = task_config(choose_task(config)).use_splits(splits, config, run)
        overrides += paths
    recorded = [override for override in overrides if key_of(override) not in HYDRA_KEYS]
    job = new_job(run.folder, *compose(overrides), recorded)
    if job.resume and all(path.read_text() == text for path, text in kept.items()):
        return job
    with run.locked():
        run.refuse_if_used()
        for path, text in kept.items():
            atomic.write_text(path, text)
    return job


@contextmanager
def _as_a_guest() -> Iterator[None]:
    """Leave the caller's threads, random state and signal handlers as they were."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.enter_context(torch.random.fork_rng(devices=[]))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(handlers_restored())
        try:
            yield
        except Stopped as stop:
            if stop.status == 128 + signal.SIGINT:
                raise KeyboardInterrupt from None
            raise
