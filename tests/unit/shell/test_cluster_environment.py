"""Tests of how a process finds its rank under SLURM or torchrun, and detects a restart."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from omegaconf import OmegaConf

from padless.shell.cluster import cluster_rank, may_be_restart
from padless.shell.rendezvous import new_prefix
from padless.shell.restart import is_restarted, launch_id
from padless.shell.run_folder import Job, RunFolder

TWO_SLURM_TASKS = {
    "SLURM_NTASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_STEP_ID": "0",
    "SLURM_JOB_ID": "7",
}


@pytest.mark.parametrize(("name", "rank"), [("bash", None), ("interactive", None), ("train.sh", 0)])
def test_an_interactive_shell_in_a_slurm_job_is_not_a_rank(name, rank, monkeypatch):
    monkeypatch.setattr("os.environ", {**TWO_SLURM_TASKS, "SLURM_JOB_NAME": name})
    assert cluster_rank() == rank


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"SLURM_JOB_ID": "7"}, False),
        ({"SLURM_RESTART_COUNT": "1"}, True),
        ({"TORCHELASTIC_RESTART_COUNT": "0", "TORCHELASTIC_MAX_RESTARTS": "3"}, False),
        ({"TORCHELASTIC_MAX_RESTARTS": "3", "GROUP_WORLD_SIZE": "2"}, True),
        ({"TORCHELASTIC_MAX_RESTARTS": "0", "GROUP_WORLD_SIZE": "2"}, False),
    ],
)
def test_a_possible_restart_is_detected_from_the_environment(environment, expected, monkeypatch):
    monkeypatch.setattr("os.environ", environment)
    assert may_be_restart() == expected


def test_a_reused_torchrun_id_is_a_restart_only_for_the_same_unfinished_run(tmp_path, monkeypatch):
    monkeypatch.setattr("padless.shell.restart.may_be_restart", lambda: True)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    launch, other = (launch_id(OmegaConf.create({"lr": lr}), ["experiment=x"]) for lr in (1, 2))
    folder = RunFolder(tmp_path)
    folder.begin(Job(str(tmp_path), {}, ["experiment=x"], launch=launch))
    assert is_restarted(folder, launch) and not is_restarted(folder, other)
    folder.finish({})
    assert not is_restarted(folder, launch)


def test_restarted_ranks_agree_on_a_new_store_prefix_despite_stale_keys():
    store, agreed = torch.distributed.HashStore(), []
    store.set("asking/2", "a rank that died while it waited")
    for _ in range(2):
        with ThreadPoolExecutor(3) as pool:
            agreed.append(set(pool.map(lambda rank: new_prefix(store, rank, 3), range(3))))
    assert len(agreed[0]) == len(agreed[1]) == 1 and agreed[0] != agreed[1]
