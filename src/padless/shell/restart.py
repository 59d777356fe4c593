"""How a job that its scheduler starts again knows the run that it began."""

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

ANY_TIME = "ANY_TIME"


def launch_id(composed: DictConfig, overrides: list[str]) -> str | None:
    """Equal in each attempt at one command of one job. Without a scheduler there is none."""
    torchrun = os.environ.get("TORCHELASTIC_RUN_ID")
    if not (job_id() or torchrun):
        return None
    launch: list[Any] = [job_id() or torchrun, overrides]
    if torchrun:  # its id may be the last launch's too, so the config must be the same
        config: Any = OmegaConf.to_container(composed, resolve=False)
        launch += [item for item in config.items() if item[0] != "hydra"]
    return hashlib.sha256(repr(launch).encode()).hexdigest()[:16]


def is_restarted(run: RunFolder, stamp: str | None) -> bool:
    record = run.own_record() if stamp and may_be_restart() else {}
    # Only a requeue surely follows the attempt that finished, as when its sweep goes on.
    is_open = record.get("status") != "finished" or is_requeued()
    return bool(record) and record.get("launch") == stamp and is_open


def restarted_folder(config: DictConfig) -> RunFolder | None:
    """That of an earlier attempt, also if `hydra.run.dir` holds the time. `config` is Hydra's."""
    settings: Any = OmegaConf.to_container(config.hydra, resolve=False)
    stamp = launch_id(config, settings["overrides"]["task"])
    if not (stamp and may_be_restart()):
        return None

    def any_time(now: re.Match) -> str:
        return re.sub("%.", ANY_TIME, now[1])

    timeless: Any = copy.deepcopy(config)
    holder = HydraConfig.instance()
    timeless.hydra.run.dir = re.sub(r"\$\{now:([^}]*)\}", any_time, str(settings["run"]["dir"]))
    before, holder.cfg = holder.cfg, timeless  # for ${hydra:...}
    try:
        pattern = glob.escape(str(timeless.hydra.run.dir)).replace(ANY_TIME, "*")
    finally:
        holder.cfg = before

    runs = [RunFolder(Path(path)) for path in glob.glob(pattern)]  # noqa: PTH207 (may be absolute)
    attempts = [run for run in runs if is_restarted(run, stamp)]
    return max(attempts, key=lambda run: run.record_file.stat().st_mtime, default=None)
