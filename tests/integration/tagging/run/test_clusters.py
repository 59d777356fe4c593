"""Tests of runs that torchrun, SLURM or submitit starts. Environment variables simulate SLURM."""

import json
import socket

import pytest
from helpers import ROOT, assert_identical, finish, refusal, run, start
from spies import DISTURB
from taggers import TINY, best_weights, sample, scores, train

import padless

# Two epochs of 6 steps each.
SHORT = [*TINY, "trainer.max_epochs=2", "batching.max_sentences=60", DISTURB]
TWO_SLURM_TASKS = {
    "SLURM_NTASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_STEP_ID": "0",
    "SLURM_JOB_ID": "7",
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.mark.slow
def test_two_nodes_under_torchrun_or_slurm_match_two_local_ranks(tmp_path):
    local = finish(start(*TINY, "trainer.devices=2", "hydra.run.dir=run", cwd=tmp_path))
    assert local.code == 0, local.err

    def torchrun(node, port):
        flags = [
            "--nnodes=2",
            f"--node-rank={node}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        return {"program": ["-m", "torch.distributed.run", *flags, ROOT / "train.py"]}

    def srun(node, port):
        names = ["PROCID", "NODEID", "LOCALID", "STEP_ID", "NTASKS", "NTASKS_PER_NODE", "JOB_ID"]
        values = [node, node, 0, 0, 2, 1, 7]
        slurm = {f"SLURM_{name}": str(value) for name, value in zip(names, values, strict=True)}
        return {"env": {**slurm, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}}

    for launcher in (torchrun, srun):
        folder, port = tmp_path / launcher.__name__, free_port()
        folder.mkdir()
        nodes = [
            start(*TINY, "trainer.num_nodes=2", cwd=folder, **launcher(n, port)) for n in (0, 1)
        ]
        results = [finish(node) for node in nodes]
        assert [result.code for result in results] == [0, 0], results
        (run_folder,) = folder.glob("runs/*")
        assert list(folder.iterdir()) == [folder / "runs"]
        assert_identical(best_weights(run_folder), best_weights(tmp_path / "run"))
        assert scores(run_folder) == scores(tmp_path / "run")


@pytest.mark.slow
def test_a_run_in_an_interactive_slurm_shell_starts_its_own_ranks(tmp_path):
    shell = {**TWO_SLURM_TASKS, "SLURM_JOB_NAME": "bash"}
    result = finish(start(*TINY, "trainer.devices=2", cwd=tmp_path, env=shell))
    assert (result.code, result.err) == (0, "") and "2 x cpu" in result.out


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (TWO_SLURM_TASKS, "--ntasks-per-node"),
        ({**TWO_SLURM_TASKS, "SLURM_JOB_NAME": "interactive", "SLURM_PROCID": "1"}, "--job-name"),
        (
            {"TORCHELASTIC_RUN_ID": "a", "RANK": "2", "LOCAL_RANK": "2", "WORLD_SIZE": "3"},
            "size (3)",
        ),
    ],
)
@pytest.mark.slow
def test_a_misconfigured_launch_gets_one_error_message(environment, cause, tmp_path):
    result = finish(start(*TINY, "trainer.devices=2", cwd=tmp_path, env=environment))
    assert result.code == 1 and len(result.err.splitlines()) == 1 and cause in result.err


@pytest.fixture
def fail_and_requeue(tmp_path, monkeypatch):
    """Return a function that calls `work` as SLURM job 7, and makes training fail at `step`.

    That function then sets the environment to that of the same job after SLURM has requeued it.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    def first_attempt(work, step=8):
        monkeypatch.setenv("DISTURB", f"{step}:raise:")
        with pytest.raises(ZeroDivisionError):
            work()
        monkeypatch.delenv("DISTURB")
        monkeypatch.setenv("SLURM_RESTART_COUNT", "1")

    return first_attempt


@pytest.mark.parametrize(
    ("where", "step"),
    [
        ("hydra.run.dir=runs/[a]", 8),
        ("hydra.run.dir=runs/a", 4),
        ("seed=0", 8),
        ("seed=0", 4),
        ("hydra.run.dir=runs/${now:%S%f/%f}/${hydra:job.name}", 8),
    ],
)
def test_a_requeued_job_continues_in_its_run_folder(where, step, fail_and_requeue, tmp_path):
    # Validating at step 3 saves a model before the first checkpoint, which is written at step 6.
    settings = [*SHORT, "trainer.val_check_interval=3"]
    train("unbroken", *settings)
    fail_and_requeue(lambda: run("train", *settings, where), step)
    result = run("train", *settings, where)
    assert result.code == 0 and ("resuming after 1 epoch and" in result.err) == (step == 8)
    assert ("starts anew" in result.err) == (step == 4) and len(list(tmp_path.glob("runs/*"))) == 1
    (record,) = tmp_path.glob("runs/**/run.json")
    assert_identical(best_weights(record.parent), best_weights("unbroken"))


def test_a_requeued_sweep_or_python_call_continues_in_its_run_folder(fail_and_requeue, monkeypatch):
    sweep = "train", "-m", *SHORT, "trainer.max_steps=6,12", "hydra.sweep.dir=sweep"
    fail_and_requeue(lambda: run(*sweep))
    finished = best_weights("sweep/0")
    result = run(*sweep)
    assert result.code == 0 and result.err.count("resuming after 1 epoch and") == 2
    assert_identical(best_weights("sweep/0"), finished)

    monkeypatch.delenv("SLURM_RESTART_COUNT")
    arguments = {"train": sample(), "val": sample("val"), "overrides": SHORT, "folder": "called"}
    fail_and_requeue(lambda: padless.train(**arguments))
    assert padless.train(**arguments).metrics["val/score"] == scores("sweep/1")["val/score"]
    with pytest.raises(padless.ConfigError, match="never overwrites"):
        padless.train(**arguments | {"train": sample()[1:]})


@pytest.mark.parametrize(
    ("name", "value", "more"),
    [
        ("SLURM_JOB_ID", "8", []),
        ("SLURM_RESTART_COUNT", "0", []),
        ("SLURM_JOB_ID", "7", ["seed=1"]),
    ],
)
def test_a_different_job_or_command_cannot_take_over_a_run_folder(
    name, value, more, fail_and_requeue, monkeypatch
):
    fail_and_requeue(lambda: train("run", *SHORT))
    monkeypatch.setenv(name, value)
    assert "never overwrites" in refusal("train", *SHORT, *more, "hydra.run.dir=run")


@pytest.mark.slow
def test_a_run_resumes_when_torchrun_restarts_its_ranks(tmp_path):
    flags = "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=1"
    program = "-m", "torch.distributed.run", *flags, ROOT / "train.py"
    settings, once = [*SHORT, "trainer.devices=2"], {"DISTURB": "5:raise:once"}
    result = finish(start(*settings, cwd=tmp_path, env=once, program=program))
    assert result.code == 0 and "resuming after 1 epoch and" in result.err, result.err
    (folder,) = tmp_path.glob("runs/*")
    assert json.loads((folder / "run.json").read_text())["status"] == "finished"


@pytest.mark.slow
def test_a_run_resumes_when_submitit_requeues_a_preempted_job(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    settings = "-m", *SHORT, "hydra/launcher=submitit_local"
    result = finish(start(*settings, cwd=tmp_path, env={"DISTURB": "8:SIGUSR2:once"}))
    assert result.code == 0, result.err
    (sweep,) = tmp_path.glob("sweeps/*")
    assert "resuming after 1 epoch and" in next(sweep.rglob("*_log.err")).read_text()
    assert "test/score" in scores(sweep / "0")
