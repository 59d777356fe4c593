"""Reading the environment variables that torchrun, SLURM and submitit set for this process."""

import os

from padless.errors import ConfigError

# Like Lightning, treat a SLURM job with one of these names as an interactive shell.
INTERACTIVE_JOB_NAMES = ("bash", "interactive")


def cluster_rank() -> int | None:
    """Return this process's rank if torchrun or srun has started the ranks, and otherwise None."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return int(os.environ["RANK"])
    if "SLURM_STEP_ID" not in os.environ or _env_int("SLURM_NTASKS") < 2:
        return None
    rank = _env_int("SLURM_PROCID")
    job_name = os.environ.get("SLURM_JOB_NAME")
    if job_name not in INTERACTIVE_JOB_NAMES:
        return rank
    # A shell runs only as task 0. So this job isn't a shell, but its task 0 will act like one.
    if rank > 0:
        raise ConfigError(
            f"a SLURM job named {job_name} counts as an interactive shell, so its tasks can't "
            "train together. Give srun another --job-name."
        )
    return None


def job_id() -> str | None:
    """Return the SLURM or submitit job's unique id, which stays the same after a restart."""
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("SUBMITIT_LOCAL_JOB_ID")


def is_requeued() -> bool:
    """Return True if SLURM has requeued this job, for example after preempting it."""
    return _env_int("SLURM_RESTART_COUNT") > 0


def may_be_restart() -> bool:
    """Return True if this job may have been started before. All ranks get the same result."""
    if is_requeued() or "SUBMITIT_EXECUTOR" in os.environ:  # submitit gives no restart count.
        return True
    # With several nodes, torchrun's restart count differs between nodes: each counts its own
    # failures. So check only whether restarts are enabled.
    if _env_int("GROUP_WORLD_SIZE") > 1:
        return _env_int("TORCHELASTIC_MAX_RESTARTS") > 0
    return _env_int("TORCHELASTIC_RESTART_COUNT") > 0


def _env_int(name: str) -> int:
    """Return an environment variable as an integer, or 0 if it is unset or empty."""
    return int(os.environ.get(name) or 0)
