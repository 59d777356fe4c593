"""`padless train`, which is also `python train.py`. Hydra prints its help, from conf/train.yaml."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from padless.config import CONF
from padless.config.overrides import for_hydra, key_of, split_arguments
from padless.config.resolve import plain_hydra_errors, resolve
from padless.config.resume import merge_overrides, resumed_config
from padless.errors import ConfigError, PadlessError, Stopped
from padless.hints import command, short
from padless.notices import log, show_notices
from padless.runs import Job, Run
from padless.training.devices import cluster_rank
from padless.training.launch import launch


def main(arguments: list[str]) -> None:
    flags, given = split_arguments(arguments)
    sweeping = bool({"-m", "--multirun"} & {*flags}) or "sweep" in map(key_of, given)
    folders = [o.partition("=")[2] for o in given if key_of(o) == "resume" and o != "resume=null"]
    overrides = [for_hydra(o, sweeping) for o in given if key_of(o) != "resume"]

    # Ranks and launchers start new processes, which must find the package even in a bare clone.
    search_path = [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH")]
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    with patch.dict(os.environ, environment, HYDRA_FULL_ERROR="1"), plain_hydra_errors():
        if folders:
            if sweeping:
                raise ConfigError("resume continues one run, so it can't be part of a sweep")
            _resume(Run(folders[-1].strip("'\"")), flags, overrides)
        else:
            # Hydra makes the run's folder, and only the first rank of a cluster needs one.
            _with_hydra(_new_run, flags, overrides + ["hydra.run.dir=."] * bool(cluster_rank()))


class _PastHydra(BaseException):
    """Carries a mistake out of a task. Hydra would add a line of its own to any `Exception`."""


def _with_hydra(task: Callable[[DictConfig], Any], flags: list[str], overrides: list[str]) -> None:
    def guarded(composed: DictConfig) -> Any:
        try:
            with plain_hydra_errors():
                return task(composed)
        except PadlessError as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # the sweep goes on
            raise _PastHydra(error) from error

    with patch.object(sys, "argv", ["padless train", *overrides, *flags]):
        try:
            hydra.main(str(CONF), "train", version_base="1.3")(guarded)()
        except _PastHydra as carrier:
            raise carrier.args[0] from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise ConfigError(f"can't write to {error.filename}: {error.strerror}") from error


def _new_run(composed: DictConfig) -> float | None:
    """Hydra's task. It returns the validation score, which a sweeper maximises."""
    show_notices()
    settings = HydraConfig.get()
    if composed.resume is not None:
        raise ConfigError("resume belongs on the command line, not in a config file")
    folder = settings.runtime.output_dir
    overrides: Any = OmegaConf.to_container(settings.overrides.task, resolve=False)
    try:
        return _launch(Job(folder, resolve(composed), overrides)).get("val/score")
    except PadlessError as error:
        if settings.mode == RunMode.MULTIRUN:  # Hydra goes on, and reports only the first
            log.error("job %s failed: %s", settings.job.num, error)
            Run(folder).fail_unbegun(overrides, str(error))
        raise


def _resume(run: Run, flags: list[str], overrides: list[str]) -> None:
    saved, recorded = run.config(), run.record()["overrides"]
    given = [override for override in overrides if not key_of(override).startswith("hydra")]
    merged = merge_overrides(recorded, given)

    def task(composed: DictConfig) -> None:
        config = resumed_config(saved, resolve(composed), given)
        _launch(Job(str(run.folder), config, merged, resume=True))

    if given or flags:
        single = [override for override in merged if key_of(override) != "sweep"]
        _with_hydra(task, flags, [*single, "hydra.run.dir=."])
    else:  # the saved config is enough, even if conf/ has changed
        _launch(Job(str(run.folder), saved, recorded, resume=True))


def _launch(job: Job) -> dict[str, float]:
    try:
        return launch(job)
    except (Stopped, KeyboardInterrupt):
        if not cluster_rank():
            again = shlex.quote(f"resume={short(job.run.folder)}")
            print(f"\nStopped. To continue:\n  {command('train')} {again}", file=sys.stderr)
        raise


class ProtectSweep(Callback):
    """Hydra writes into a sweep's folder before any job can refuse it."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        if any(folder.glob("*/metrics.json")) or any(folder.glob("*/checkpoints/last.ckpt")):
            # Hydra turns a callback's Exception into a warning, but lets SystemExit through.
            sys.exit(f"error: {folder} holds results already. Choose another hydra.sweep.dir.")
