"""What the environment says of whoever started this process: torchrun, SLURM or submitit."""

import os

from padless.errors import ConfigError

SHELLS = ("bash", "interactive")  # the names of SLURM jobs that Lightning too takes for a shell


def cluster_rank() -> int | None:
    """This process's rank, if torchrun or srun has already started one process a device."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return int(os.environ["RANK"])
    if "SLURM_STEP_ID" not in os.environ or _number("SLURM_NTASKS") < 2:
        return None
    rank, name = _number("SLURM_PROCID"), os.environ.get("SLURM_JOB_NAME")
    if name in SHELLS and rank > 0:  # so it is no shell, but task 0 can't know that
        raise ConfigError(
            f"a SLURM job named {name} counts as a shell, so its tasks can't train together. "
            "Give srun another --job-name."
        )
    return None if name in SHELLS else rank


def job_id() -> str | None:
    """It stays the same when the job is started again, and no other job has it."""
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("SUBMITIT_LOCAL_JOB_ID")


def is_requeued() -> bool:
    return _number("SLURM_RESTART_COUNT") > 0


def may_be_restart() -> bool:
    """Might this job have been started before? All ranks get the same answer."""
    if is_requeued() or "SUBMITIT_EXECUTOR" in os.environ:  # submitit tells no count
        return True
    if _number("GROUP_WORLD_SIZE") > 1:  # torchrun counts only each node's own failures
        return _number("TORCHELASTIC_MAX_RESTARTS") > 0
    return _number("TORCHELASTIC_RESTART_COUNT") > 0


def _number(name: str) -> int:
    return int(os.environ.get(name) or 0)
