"""Counting the CPU cores that this process may use, as more threads than cores slow PyTorch."""

import os
from pathlib import Path


def available_cores() -> int:
    """Return the number of usable cores: the smaller of the CPU affinity and the cgroup quota."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return max(1, int(min([cores, *cgroup_quotas()])))


def cgroup_quotas(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[float]:
    """Return the CPU quota, in cores, of each Linux control group that limits this process.

    Containers limit CPU use in this way. Both cgroup v1 and cgroup v2 are read.
    """
    folders = {root, root / "cpu"}
    for line in _read_or_empty(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # v2 lists no controllers.
            group_path = Path(group.lstrip("/"))
            folders.update(root / controllers / path for path in (group_path, *group_path.parents))

    quotas = []
    for folder in folders:
        v1_quota = _read_or_empty(folder / "cpu.cfs_quota_us")
        v1_period = _read_or_empty(folder / "cpu.cfs_period_us")
        limit = _read_or_empty(folder / "cpu.max") or f"{v1_quota} {v1_period}"
        match limit.split():
            case [quota, period] if quota.isdigit():  # "max" and -1 mean no limit.
                quotas.append(int(quota) / int(period))
    return quotas


def threads_per_rank(ranks: int = 1, loader_workers: int = 0) -> int:
    """Return how many PyTorch threads each of this machine's ranks (processes) should use.

    Each DataLoader worker is left one core, and OMP_NUM_THREADS is an upper limit if it is set.
    """
    threads = max(1, available_cores() // ranks - loader_workers)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return min(threads, int(limit))
    return threads


def _read_or_empty(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except OSError:
        return ""
