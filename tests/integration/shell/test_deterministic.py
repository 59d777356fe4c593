"""`trainer.deterministic` takes effect before a task builds its data or its model."""

import os
from pathlib import Path

import pytest
import torch
from helpers import refusal, run

from padless.shell.task import Task

TASK = ["--config-dir", Path(__file__).with_name("regression_task"), "experiment=regression"]
CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("true", (True, False, ":4096:8")),
        ("warn", (True, True, ":4096:8")),
    ],
)
def test_the_setting_applies_before_the_data_is_built(setting, expected, tmp_path, monkeypatch):
    seen = []

    def record_and_stop(task):
        is_warning = torch.is_deterministic_algorithms_warn_only_enabled()
        seen.append((torch.are_deterministic_algorithms_enabled(), is_warning, os.getenv(CUBLAS)))
        raise SystemExit(0)

    monkeypatch.setattr(Task, "build_data", record_and_stop)
    monkeypatch.delenv(CUBLAS, raising=False)
    try:
        run("train", *TASK, f"trainer.deterministic={setting}", f"hydra.run.dir={tmp_path}")
    finally:
        torch.use_deterministic_algorithms(False)
    assert seen == [expected]
    assert CUBLAS not in os.environ


def test_a_value_that_lightning_would_ignore_is_refused(tmp_path):
    message = refusal("train", *TASK, "trainer.deterministic=always", f"hydra.run.dir={tmp_path}")
    assert "trainer.deterministic must be true, false or warn" in message
