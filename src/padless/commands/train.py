"""`padless train`, which is also `python train.py`. Hydra prints its help, from conf/train.yaml."""

import os
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from padless.commands.job import run_job
from padless.commands.new_run import new_job
from padless.commands.resume import ResumedRun, extract_resume
from padless.errors import ConfigError, PadlessError, Stopped
from padless.shell.cluster import cluster_rank, may_be_restart
from padless.shell.config import CONF
from padless.shell.config.compose import readable_hydra_errors
from padless.shell.config.overrides import key_of, quote_override, split_arguments
from padless.shell.restart import restarted_folder
from padless.shell.run_folder import Job, RunFolder
from padless.system.command_hints import command_line_for, short_path
from padless.system.error_context import LIBRARIES, traceback_packages
from padless.system.notices import log, show_notices


def main(arguments: list[str]) -> None:
    flags, given = split_arguments(arguments)
    cluster_rank()  # may refuse; inside a callback, Hydra would make that a mere warning
    sweeping = bool({"-m", "--multirun"} & {*flags}) or "sweep" in map(key_of, given)
    resumed, others = extract_resume(given)
    overrides = [quote_override(override, sweeping) for override in others]
    if resumed is None:
        _with_hydra(_new_run, flags, overrides)
    elif sweeping:
        raise ConfigError("resume continues one run, so it can't be part of a sweep")
    elif (resumption := ResumedRun(resumed, overrides)).given or flags:
        overrides = [*resumption.overrides, "hydra.run.dir=."]
        _with_hydra(
            lambda composed: _run(resumption.job(composed, HydraConfig.get())), flags, overrides
        )
    else:
        _run(resumption.job())


class _PastHydra(BaseException):
    """Carries an error out of a task. Hydra would add a line of its own to any `Exception`."""


def _with_hydra(task: Callable[[DictConfig], Any], flags: list[str], overrides: list[str]) -> None:
    def guarded(composed: DictConfig) -> Any:
        try:
            return task(composed)
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # the sweep goes on
            raise _PastHydra(error) from error

    # Launchers start new processes, which must find the package even in a bare clone.
    search_path = [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH")]
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    with (
        patch.dict(os.environ, environment, HYDRA_FULL_ERROR="1"),
        patch.object(sys, "argv", ["padless train", *overrides, *flags]),
    ):
        try:
            with readable_hydra_errors():
                return hydra.main(str(CONF), "train", version_base="1.3")(guarded)()
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            if not LIBRARIES.issuperset(traceback_packages(error.__traceback__)[1:]):
                raise  # from a job, not from Hydra making a folder
            raise ConfigError(f"can't write to {error.filename}: {error.strerror}") from error
        except _PastHydra as carrier:
            failure = carrier.args[0]
    raise failure


def _new_run(composed: DictConfig) -> float | None:
    """Hydra's task. It returns the value of `monitor.metric`, for a sweeper to optimise."""
    show_notices()
    settings: Any = HydraConfig.get()
    if composed.resume is not None:
        raise ConfigError("resume belongs on the command line, not in a config file")
    folder = settings.runtime.output_dir
    overrides: Any = OmegaConf.to_container(settings.overrides.task, resolve=False)
    try:
        job = new_job(folder, composed, settings, overrides)
        metric, mode = (job.config["monitor"][key] for key in ("metric", "mode"))
        direction = settings.sweeper.get("direction") if settings.mode == RunMode.MULTIRUN else None
        if direction and f"{mode}imize" not in str(direction):
            raise ConfigError(f"monitor.mode is {mode}, so set hydra.sweeper.direction={mode}imize")
        return _run(job).get(metric)
    except Exception as error:
        if settings.mode == RunMode.MULTIRUN:  # Hydra goes on, and reports only the first
            cause = str(error) if isinstance(error, PadlessError) else traceback.format_exc()
            log.error("job %s failed: %s", settings.job.num, cause)
            RunFolder(folder).fail_unbegun(overrides, cause)
        raise


def _run(job: Job) -> dict[str, float]:
    try:
        return run_job(job)
    except (Stopped, KeyboardInterrupt):
        if not cluster_rank():
            again = shlex.quote(f"resume={short_path(job.run.folder)}")
            print(
                f"\nStopped. To continue:\n  {command_line_for('train')} {again}", file=sys.stderr
            )
        raise


class ChooseFolder(Callback):
    """Settles a single run's folder before Hydra makes it."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        if run := restarted_folder(config):
            config.hydra.run.dir = str(run.folder).replace("${", "\\${")
        elif cluster_rank():  # only the first rank needs a new one
            config.hydra.run.dir = "."


class ProtectSweep(Callback):
    """Hydra writes into a sweep's folder before any job can refuse it."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        used = any(folder.glob("*/metrics.json")) or any(folder.glob("*/checkpoints/last.ckpt"))
        if used and not may_be_restart():  # then each job knows its own folder, or refuses it
            # Hydra turns a callback's Exception into a warning, but lets SystemExit through.
            sys.exit(f"error: {folder} holds results already. Choose another hydra.sweep.dir.")
