"""How many cores this process may really use. More threads than that make PyTorch crawl."""

import os
from pathlib import Path


def available_cores() -> int:
    """The smaller of the CPU affinity and the container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, int(min([cores, *cgroup_quotas()])))


def cgroup_quotas(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[float]:
    """The quota, in cores, of each control group that limits this process."""
    folders = {root, root / "cpu"}
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own = Path(group.lstrip("/"))
            folders.update(root / controllers / part for part in (own, *own.parents))

    quotas = []
    for folder in folders:
        version_1 = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        match (_read(folder / "cpu.max") or version_1).split():
            case [quota, period] if quota.isdigit():  # "max" and -1 mean no limit
                quotas.append(int(quota) / int(period))
    return quotas


def threads_per_rank(ranks: int = 1, loader_workers: int = 0) -> int:
    """Share this machine's cores between its ranks, and leave one for each loader worker."""
    threads = max(1, available_cores() // ranks - loader_workers)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(threads, int(asked)) if asked.isdigit() and int(asked) > 0 else threads


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
