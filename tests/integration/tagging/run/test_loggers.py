"""Tests that each logger, run offline, records every job of a sweep as a separate run."""

import sqlite3
from contextlib import closing

import pytest
from helpers import ALL_PACKAGES, finish, metrics, start
from taggers import TINY

OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
}
pytestmark = pytest.mark.slow


def sweep_with_logger(logger, folder):
    """Sweep over two seeds. Return two dicts by seed: the job's folder, and its test accuracy."""
    pytest.importorskip(logger)
    settings = "-m", "seed=3,4", f"logger={logger}", "hydra.sweep.dir=sweep", "optimizer.lr=0.02"
    environment = OFFLINE | {f"WANDB_{kind}_DIR": str(folder) for kind in ("CACHE", "CONFIG")}
    if logger == "mlflow":
        environment |= ALL_PACKAGES
    result = finish(start(*TINY, *settings, cwd=folder, env=environment))
    assert result.code == 0 and "Traceback" not in result.err, result.err
    jobs = {3: folder / "sweep/0", 4: folder / "sweep/1"}
    scores = {seed: metrics(job)["test/accuracy"] for seed, job in jobs.items()}
    assert scores[3] != scores[4]
    return jobs, scores


def test_tensorboard_records_each_jobs_seed_and_score(tmp_path):
    jobs, scores = sweep_with_logger("tensorboard", tmp_path)
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for seed, job in jobs.items():
        events = EventAccumulator(str(job / "tensorboard/version_0")).Reload()
        assert [e.value for e in events.Scalars("test/accuracy")] == pytest.approx([scores[seed]])
        assert f"seed: {seed}" in (job / "tensorboard/version_0/hparams.yaml").read_text()


def test_wandb_records_each_jobs_score_in_its_own_run(tmp_path):
    jobs, scores = sweep_with_logger("wandb", tmp_path)
    for seed, job in jobs.items():
        (log,) = job.glob("wandb/offline-run-*/*.wandb")
        found = {
            other: f"{score:.5f}"[:-1].encode() in log.read_bytes()
            for other, score in scores.items()
        }
        assert found == {other: other == seed for other in scores}


def test_mlflow_records_each_jobs_seed_score_and_status(tmp_path):
    _, scores = sweep_with_logger("mlflow", tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        rows = database.execute(
            "SELECT params.value, metrics.value, status FROM runs JOIN params USING (run_uuid) "
            "JOIN metrics USING (run_uuid) "
            "WHERE params.key = 'seed' AND metrics.key = 'test/accuracy'"
        ).fetchall()
    assert sorted(rows) == [(str(seed), pytest.approx(scores[seed]), "FINISHED") for seed in scores]
