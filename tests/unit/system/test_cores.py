"""Tests of `system/cores.py`, which counts the usable CPU cores and divides them among ranks."""

import os

import pytest

from padless.system import cores


@pytest.mark.parametrize(
    ("files", "quotas"),
    [
        ({"cpu.max": "150000 100000\n"}, [1.5]),
        (
            {"cpu.max": "max 100000\n", "jobs/cpu.max": "300000 100000", "jobs/7/cpu.max": "max 1"},
            [3],
        ),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [2]),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_container_cpu_quotas_are_read_from_cgroup_files(files, quotas, tmp_path):
    for name, content in {**files, "membership": "0::/jobs/7\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert cores.cgroup_quotas(tmp_path, tmp_path / "membership") == quotas


def test_ranks_share_the_smaller_of_the_cpu_affinity_and_the_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(cores, "cgroup_quotas", lambda: [])
    ranks_and_workers = [(1, 0), (3, 0), (2, 2), (32, 0)]
    assert [cores.threads_per_rank(*case) for case in ranks_and_workers] == [16, 5, 6, 1]
    monkeypatch.setattr(cores, "cgroup_quotas", lambda: [8.0, 4.5])
    assert cores.threads_per_rank(2) == 2
