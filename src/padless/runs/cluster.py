"""What the environment says of whoever started this process: torchrun, SLURM or submitit."""

import os

SHELLS = ("bash", "interactive")  # the names of SLURM jobs that Lightning too takes for a shell
JOB_IDS = ("SLURM_JOB_ID", "SUBMITIT_LOCAL_JOB_ID", "TORCHELASTIC_RUN_ID")


def cluster_rank() -> int | None:
    """This process's rank, if torchrun or srun has already started one process a device."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return int(os.environ["RANK"])
    is_task = "SLURM_STEP_ID" in os.environ and os.environ.get("SLURM_JOB_NAME") not in SHELLS
    if is_task and _number("SLURM_NTASKS") > 1:
        return int(os.environ["SLURM_PROCID"])
    return None


def scheduled_as() -> str | None:
    """The scheduler's name for this job, which stays the same when it is started again."""
    return next((os.environ[name] for name in JOB_IDS if name in os.environ), None)


def may_be_restart() -> bool:
    """Might the scheduler have started this job before? All ranks get the same answer."""
    counted = _number("SLURM_RESTART_COUNT") or _number("TORCHELASTIC_RESTART_COUNT")
    # submitit tells no count, and on several nodes torchrun counts only each node's own failures.
    uncounted = "SUBMITIT_EXECUTOR" in os.environ or (
        _number("TORCHELASTIC_MAX_RESTARTS") and _number("GROUP_WORLD_SIZE") > 1
    )
    return bool(counted or uncounted)


def _number(name: str) -> int:
    return int(os.environ.get(name) or 0)
