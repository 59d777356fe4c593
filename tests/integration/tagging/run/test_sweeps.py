"""Tests of Hydra sweeps (`padless train -m`), and of `padless report` on their results."""

import csv
import statistics

import pytest
from helpers import ALL_PACKAGES, finish, metrics, refusal, run, start
from omegaconf import OmegaConf
from taggers import TINY

SWEEP = [*TINY, "batching=random", "trainer.max_steps=4", "hydra.sweep.dir=sweep"]


def jobs(folder):
    """Return the run folders under `folder`, in the order of their names."""
    return sorted(path.parent for path in folder.rglob("run.json"))


@pytest.mark.slow
def test_each_job_runs_once_in_a_folder_of_its_own(tmp_path):
    result = finish(
        start(*SWEEP, "strategy=pad,mask,pack", "trainer.devices=1,2", "-m", cwd=tmp_path)
    )
    assert result.code == 0, result.err
    assert jobs(tmp_path) == [tmp_path / "sweep" / str(number) for number in range(6)]
    device_counts = [line.split()[1] for line in result.out.splitlines() if " x cpu" in line]
    assert device_counts == ["1", "2"] * 3
    assert all(len(list(job.glob("logs/*"))) == 1 for job in jobs(tmp_path))
    padded = [metrics(job)["train/padding_share"] > 0 for job in jobs(tmp_path)]
    assert padded == [True] * 4 + [False] * 2


@pytest.mark.slow
def test_optuna_optimises_the_validation_score_on_two_devices(tmp_path):
    pytest.importorskip("optuna")
    settings = "sweep=optuna", "hydra.sweeper.n_trials=2", "trainer.devices=2"
    result = finish(start(*SWEEP, *settings, cwd=tmp_path, env=ALL_PACKAGES))
    assert result.code == 0, result.err
    found = OmegaConf.load(tmp_path / "sweep/optimization_results.yaml")
    best = max(jobs(tmp_path), key=lambda job: metrics(job)["val/score"])
    assert len(jobs(tmp_path)) == 2 and found.best_value == metrics(best)["val/score"]
    assert found.best_params["optimizer.lr"] == OmegaConf.load(best / "config.yaml").optimizer.lr


@pytest.mark.parametrize(
    ("launcher", "module"), [("joblib", "joblib"), ("submitit_local", "submitit")]
)
@pytest.mark.slow
def test_the_joblib_and_submitit_launchers_run_every_job(launcher, module, tmp_path):
    pytest.importorskip(f"hydra_plugins.hydra_{module}_launcher")
    result = finish(
        start("-m", *SWEEP, "trainer.devices=1,2", f"hydra/launcher={launcher}", cwd=tmp_path)
    )
    assert result.code == 0, result.err
    assert ["val/score" in metrics(job) for job in jobs(tmp_path)] == [True, True]


def test_report_averages_over_seeds_and_lists_failed_jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "model.dropout" in refusal("train", "-m", *SWEEP, "model.dropout=7,0.1,0.5", "seed=0,1")
    result = run("report", "runs=sweep")
    assert result.code == 0 and "2 of 6 runs did not finish" in result.out
    assert "model.dropout must be" in result.out

    with (tmp_path / "sweep/report.csv").open() as file:
        rows = list(csv.DictReader(file))
    counts = [(row["model.dropout"], row["runs"], row["failed"]) for row in rows]
    assert counts == [("7", "0", "2"), ("0.1", "2", "0"), ("0.5", "2", "0")]
    for key in ("val/score", "train/tokens_per_second", "train/padding_share"):
        values = [metrics(f"sweep/{job}")[key] for job in (4, 5)]
        assert float(rows[2][f"{key}_mean"]) == statistics.mean(values)
        assert float(rows[2][f"{key}_std"]) == statistics.stdev(values)

    before = (tmp_path / "sweep/multirun.yaml").read_text()
    assert "holds results" in run("train", "-m", *SWEEP, "seed=5,6").code
    assert (tmp_path / "sweep/multirun.yaml").read_text() == before
    assert run("train", "resume=sweep/3", "trainer.max_steps=5").code == 0
