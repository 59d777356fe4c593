"""The task in docs/own-task.md, and the frames example, run as that page shows them."""

import shlex
import shutil

import pytest
from helpers import (
    ALL_PACKAGES,
    IN_THE_CLONE,
    ROOT,
    add_blocks_to_their_files,
    blocks,
    checkpoint,
    finish,
    metrics,
    start,
)

pytestmark = pytest.mark.slow
FRAMES = ["--config-dir", ROOT / "examples/frames", "experiment=frames", "trainer.max_epochs=2"]


def test_the_guides_task_trains_resumes_and_is_swept(tmp_path):
    pytest.importorskip("optuna")
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    add_blocks_to_their_files("docs/own-task.md", tmp_path)
    (lines,) = blocks("docs/own-task.md", "bash")
    lines = lines.replace("python train.py", "padless train").splitlines()
    commands = [shlex.split(line)[1:] for line in lines]
    program = f"from padless.cli import main; assert not any(map(main, {commands}))"
    env = {"PYTHONPATH": str(tmp_path / "src"), **ALL_PACKAGES}
    result = finish(start(cwd=tmp_path, program=["-c", program], env=env))
    assert result.code == 0, result.err
    assert checkpoint(tmp_path / "runs/points")["padless"]["position"] == (8, 0)
    assert metrics(tmp_path / "runs/points")["test/loss"] < 0.1
    assert "model.width" in result.out and "Best value" in result.out + result.err


def test_frames_is_swept_over_the_strategies_and_imports_nothing_of_the_tagger(tmp_path):
    command = ["train", "-m", *map(str, FRAMES), "strategy=pad,mask,pack", "hydra.sweep.dir=s"]
    program = (
        f"import sys, padless.cli; assert not padless.cli.main({command}); print(*sys.modules)"
    )
    result = finish(start(cwd=tmp_path, program=["-c", program], env=IN_THE_CLONE))
    assert result.code == 0, result.err
    assert min(metrics(tmp_path / f"s/{job}")["test/accuracy"] for job in range(3)) > 0.8
    taggers = ("padless.tagging", "padless.model", "padless.training", "padless.batch")
    assert [name for name in result.out.split() if name.startswith(taggers)] == []


def test_frames_trains_on_two_devices(tmp_path):
    result = finish(start(*FRAMES, "trainer.devices=2", "hydra.run.dir=run", cwd=tmp_path))
    assert (result.code, result.err) == (0, "")
    assert "2 x " in result.out and metrics(tmp_path / "run")["test/accuracy"] > 0.75
