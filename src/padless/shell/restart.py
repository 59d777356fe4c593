"""Finding the earlier run folder of a job that SLURM, submitit or torchrun has restarted."""

import copy
import glob
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from padless.shell.cluster import is_requeued, job_id, may_be_restart
from padless.shell.run_folder import RunFolder

TIME_PLACEHOLDER = "ANY_TIME"  # stands for a field of the time, until it becomes `*` in a glob


def launch_id(composed: DictConfig, overrides: list[str]) -> str | None:
    """Return an id that is the same for every attempt at one command of one scheduled job.

    Return None if no scheduler has started this process.
    """
    torchrun_id = os.environ.get("TORCHELASTIC_RUN_ID")
    scheduler_id = job_id() or torchrun_id
    if not scheduler_id:
        return None
    identity: list[Any] = [scheduler_id, overrides]
    if torchrun_id:  # Separate launches can share a torchrun id, so include the config too.
        config: Any = OmegaConf.to_container(composed, resolve=False)
        identity += [(key, value) for key, value in config.items() if key != "hydra"]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def is_restarted(run: RunFolder, launch: str | None) -> bool:
    """Return True if the run folder holds an earlier attempt with this `launch_id`."""
    if not (launch and may_be_restart()):
        return False
    record = run.record_or_empty()
    if record.get("launch") != launch:
        return False
    # A finished run counts only after a SLURM requeue, such as that of a half-finished sweep.
    # Without a requeue, the user may be running the same command a second time.
    return record.get("status") != "finished" or is_requeued()


def restarted_folder(config: DictConfig) -> RunFolder | None:
    """Return the run folder of this job's latest earlier attempt, or None if there isn't one.

    `config` must include its `hydra` node. A `${now:...}` in `hydra.run.dir` matches any time.
    """
    hydra_config: Any = OmegaConf.to_container(config.hydra, resolve=False)
    launch = launch_id(config, hydra_config["overrides"]["task"])
    if not (launch and may_be_restart()):
        return None

    def replace_time_fields(now: re.Match) -> str:
        return re.sub("%.", TIME_PLACEHOLDER, now[1])

    # Resolve `hydra.run.dir` in a copy of the config, with a placeholder for each time field.
    config_copy: Any = copy.deepcopy(config)
    run_dir = str(hydra_config["run"]["dir"])
    config_copy.hydra.run.dir = re.sub(r"\$\{now:([^}]*)\}", replace_time_fields, run_dir)
    hydra_singleton = HydraConfig.instance()
    original = hydra_singleton.cfg
    hydra_singleton.cfg = config_copy  # A `${hydra:...}` in the path is resolved from here.
    try:
        pattern = glob.escape(str(config_copy.hydra.run.dir)).replace(TIME_PLACEHOLDER, "*")
    finally:
        hydra_singleton.cfg = original

    # `Path.glob` isn't used because it rejects an absolute pattern.
    runs = [RunFolder(Path(path)) for path in glob.glob(pattern)]  # noqa: PTH207
    attempts = [run for run in runs if is_restarted(run, launch)]
    return max(attempts, key=lambda run: run.record_file.stat().st_mtime, default=None)
