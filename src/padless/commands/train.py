"""The `padless train` command, also run by `python train.py`. Its help is in conf/train.yaml."""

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
    """Start a new run or a sweep, or resume a run, as the command-line arguments ask."""
    flags, raw_overrides = split_arguments(arguments)
    # Raise any error about the cluster here. In a callback, Hydra would turn it into a warning.
    cluster_rank()
    sweeping = "-m" in flags or "--multirun" in flags or "sweep" in map(key_of, raw_overrides)
    run_to_resume, other_overrides = extract_resume(raw_overrides)
    overrides = [quote_override(override, sweeping) for override in other_overrides]
    if run_to_resume is None:
        _run_under_hydra(_train_new_run, flags, overrides)
        return
    if sweeping:
        raise ConfigError(
            "resume continues one run, so it can't be part of a sweep. Leave out -m and sweep="
        )

    resumed = ResumedRun(run_to_resume, overrides)

    def resume_with_overrides(composed: DictConfig) -> dict[str, float]:
        return _run_with_resume_hint(resumed.job(composed, HydraConfig.get()))

    if resumed.new_overrides or flags:
        # The run has its folder already, and `hydra.run.dir=.` keeps Hydra from making another.
        _run_under_hydra(
            resume_with_overrides, flags, [*resumed.hydra_overrides, "hydra.run.dir=."]
        )
    else:
        _run_with_resume_hint(resumed.job())


class _ErrorCarrier(BaseException):
    """Carries an exception past Hydra, which would add its own message to any `Exception`."""


def _run_under_hydra(
    function: Callable[[DictConfig], Any], flags: list[str], overrides: list[str]
) -> None:
    """Call `function` through `hydra.main`: once, or once for each job of a sweep."""

    def guarded(composed: DictConfig) -> Any:
        try:
            return function(composed)
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # Hydra catches the error, and continues with the sweep's next job.
            raise _ErrorCarrier(error) from error

    # Hydra's launchers start new processes, which must find padless even if it isn't installed.
    search_path = [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH")]
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    # HYDRA_FULL_ERROR makes Hydra raise its errors, instead of printing them and exiting.
    with (
        patch.dict(os.environ, environment, HYDRA_FULL_ERROR="1"),
        patch.object(sys, "argv", ["padless train", *overrides, *flags]),
    ):
        try:
            with readable_hydra_errors():
                return hydra.main(str(CONF), "train", version_base="1.3")(guarded)()
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            if not LIBRARIES.issuperset(traceback_packages(error.__traceback__)[1:]):
                raise  # A job has raised this error, and not Hydra while creating a folder.
            raise ConfigError(f"can't write to {error.filename}: {error.strerror}") from error
        except _ErrorCarrier as carrier:
            failure = carrier.args[0]
    raise failure


def _train_new_run(composed: DictConfig) -> float | None:
    """Train one new run, and return its `monitor.metric` for a sweeper such as Optuna."""
    show_notices()
    hydra_config: Any = HydraConfig.get()
    if composed.resume is not None:
        raise ConfigError("resume belongs on the command line, not in a config file")
    folder = hydra_config.runtime.output_dir
    overrides: Any = OmegaConf.to_container(hydra_config.overrides.task, resolve=False)
    is_sweep = hydra_config.mode == RunMode.MULTIRUN
    try:
        job = new_job(folder, composed, hydra_config, overrides)
        metric = job.config["monitor"]["metric"]
        mode = job.config["monitor"]["mode"]
        direction = hydra_config.sweeper.get("direction") if is_sweep else None
        expected = "maximize" if mode == "max" else "minimize"
        if direction and expected not in str(direction):
            raise ConfigError(f"monitor.mode is {mode}, so set hydra.sweeper.direction={expected}")
        return _run_with_resume_hint(job).get(metric)
    except Exception as error:
        if is_sweep:  # Hydra continues the sweep and reports only the first failure, so log each.
            cause = str(error) if isinstance(error, PadlessError) else traceback.format_exc()
            log.error("job %s failed: %s", hydra_config.job.num, cause)
            RunFolder(folder).record_early_failure(overrides, cause)
        raise


def _run_with_resume_hint(job: Job) -> dict[str, float]:
    """Run the job. If Ctrl-C or a signal stops it, print the command that resumes it."""
    try:
        return run_job(job)
    except (Stopped, KeyboardInterrupt):
        if not cluster_rank():
            argument = shlex.quote(f"resume={short_path(job.run.folder)}")
            command = f"{command_line_for('train')} {argument}"
            print(f"\nStopped. To continue:\n  {command}", file=sys.stderr)
        raise


class ChooseFolder(Callback):
    """A Hydra callback that sets `hydra.run.dir` before Hydra creates that folder.

    A job that a scheduler has restarted gets the folder of its earlier attempt. Under torchrun or
    srun, only rank 0 gets a new folder. conf/train.yaml installs this callback.

    Example:
        >>> from omegaconf import OmegaConf
        >>> from padless.commands.train import ChooseFolder
        >>> config = OmegaConf.create({"hydra": {"run": {"dir": "runs/a"}}})
        >>> config.hydra.overrides = {"task": []}
        >>> ChooseFolder().on_run_start(config)
        >>> config.hydra.run.dir  # Outside a cluster, the folder is unchanged.
        'runs/a'
    """

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        """Set the folder of a single run. Hydra doesn't call this hook for a sweep.

        Args:
            config: The composed config, including its `hydra` node, which is changed in place.
            **kwargs: Hydra's other arguments, which are ignored.
        """
        if run := restarted_folder(config):
            # Escape `${`, which OmegaConf would read as an interpolation.
            config.hydra.run.dir = str(run.folder).replace("${", "\\${")
        elif cluster_rank():  # Only rank 0 needs a new folder.
            config.hydra.run.dir = "."


class ProtectSweep(Callback):
    """A Hydra callback that stops a sweep from starting in a folder that already holds results.

    Each job checks its own run folder, but Hydra writes to the sweep's folder before any job
    starts. conf/train.yaml installs this callback.

    Example:
        >>> from pathlib import Path
        >>> from omegaconf import OmegaConf
        >>> from padless.commands.train import ProtectSweep
        >>> Path("old/0").mkdir(parents=True)
        >>> Path("old/0/metrics.json").touch()
        >>> config = OmegaConf.create({"hydra": {"sweep": {"dir": "old"}}})
        >>> try:
        ...     ProtectSweep().on_multirun_start(config)
        ... except SystemExit as error:
        ...     print(error)
        error: old holds results already. Choose another hydra.sweep.dir.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        """Exit with an error if a run in `hydra.sweep.dir` has metrics or a checkpoint.

        Args:
            config: The composed config, including its `hydra` node.
            **kwargs: Hydra's other arguments, which are ignored.
        """
        folder = Path(config.hydra.sweep.dir)
        is_used = any(folder.glob("*/metrics.json")) or any(folder.glob("*/checkpoints/last.ckpt"))
        # If a scheduler has restarted the sweep, each job resumes its own folder or rejects it.
        if is_used and not may_be_restart():
            # Hydra turns a callback's Exception into a warning, but lets SystemExit through.
            sys.exit(f"error: {folder} holds results already. Choose another hydra.sweep.dir.")
