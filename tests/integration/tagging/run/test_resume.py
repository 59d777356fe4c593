"""Tests of `resume=RUN`, which continues a run from its last checkpoint."""

import errno
import shutil
from pathlib import Path

import pytest
from helpers import assert_identical, checkpoint, finish, has_ended, refusal, run, start
from spies import DISTURB
from taggers import TINY, assert_same_run, sample, train, write_columns

import padless


@pytest.mark.parametrize(("devices", "workers"), [(1, 0), (1, 1), (2, 1)])
@pytest.mark.slow
def test_a_run_stopped_by_each_signal_resumes_to_identical_weights(
    devices, workers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    settings = [*TINY, f"trainer.devices={devices}", "trainer.max_epochs=4", DISTURB]
    settings.append(f"batching.max_sentences={60 // devices}")  # 6 steps per epoch
    assert run("train", *settings, "hydra.run.dir=unbroken").code == 0

    arguments = [*settings, f"data.num_workers={workers}", "hydra.run.dir=run"]
    for disturbance, code, position in [
        # In mid-epoch. Two ranks stop later than one, as they check for signals every 4 steps.
        ("8:SIGINT:group", 130, (1, 2 * devices)),
        # At an epoch's last batch, and sent to one rank only.
        ("12:SIGTERM:rank", 143, (2, 0)),
        ("21:SIGKILL:command", -9, (3, 0)),
    ]:
        result = finish(start(*arguments, cwd=tmp_path, env={"DISTURB": disturbance}))
        assert result.code == code and "Traceback" not in result.err, result.err
        assert ("resume=run" in result.err) == (code > 0)
        assert checkpoint(tmp_path / "run")["padless"]["position"] == position
        assert all(has_ended(p) for f in tmp_path.glob("pids-*") for p in f.read_text().split())
        assert padless.load(tmp_path / "run").tag([["still", "opens"]])[0].tags
        arguments = ["resume=run"]

    result = finish(start("resume=run", cwd=tmp_path))
    assert (result.code, result.err) == (0, "note: resuming after 3 epochs and 0 batches\n")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize("step", [1, 2, 3, 4, 6, 9])
def test_a_run_with_accumulation_and_mid_epoch_validation_resumes_exactly(
    step, tmp_path, monkeypatch
):
    """The run fails with an error, so it resumes from a timed checkpoint and not a signal's."""
    monkeypatch.chdir(tmp_path)
    settings = [DISTURB, "batching=random", "batching.max_sentences=72", "trainer.max_epochs=3"]
    settings += [
        "trainer.accumulate_grad_batches=2",
        "trainer.val_check_interval=2",
        "checkpoint_minutes=0",
    ]
    train("unbroken", *settings)
    monkeypatch.setenv("DISTURB", f"{step}:raise:")
    with pytest.raises(ZeroDivisionError):
        train("run", *settings)
    assert step == 1 or checkpoint("run")["global_step"] == step - 1
    monkeypatch.delenv("DISTURB")
    assert run("train", "resume=run").code == 0
    assert_same_run("run", "unbroken")


@pytest.mark.parametrize(
    ("short", "more"),
    [
        ("trainer.max_epochs=1", "trainer.max_epochs=2"),
        ("trainer.max_steps=5", "trainer.max_steps=-1"),
    ],
)
def test_a_finished_run_can_be_moved_and_extended(short, more, tmp_path):
    settings = ["scheduler=constant", "trainer.max_epochs=2"]
    train(tmp_path / "unbroken", *settings)
    train(tmp_path / "run", *settings, short)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert run("train", f"resume={moved}", more).code == 0
    assert_same_run(moved, tmp_path / "unbroken")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["moved", "unbroken"]
    assert len(list(moved.glob("logs/*/metrics.csv"))) == 2


def test_resuming_accepts_the_original_overrides_and_compatible_changes(tmp_path):
    first = ["data=sample", "optimizer=adam", "seed=3"]
    train(tmp_path, *first)
    before = checkpoint(tmp_path)
    train(
        tmp_path,
        *first,
        f"resume={tmp_path}",
        "trainer.max_epochs=2",
        "optimizer.lr=0",
        "strategy=mask",
    )
    assert checkpoint(tmp_path)["global_step"] == 2 * before["global_step"]
    assert_identical(checkpoint(tmp_path)["state_dict"], before["state_dict"])
    assert "Mask" in (tmp_path / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("model.encoder.hidden_size=9", "saved weights"),
        ("model/head=crf", "saved weights"),
        ("seed=5", "order of the batches"),
        ("trainer.devices=2", "order of the batches"),
        ("batching.max_tokens=99", "order of the batches"),
        ("optimizer.weight_decay=0.5", "saved state"),
        ("experiment=reference", "single keys"),
        ("trainer.max_epochs=2", "already begun"),
        ("data.tag_column=ner", "data.train have changed"),
        ("epochs=3", "unknown key"),
        ("-m", "sweep"),
    ],
)
def test_an_incompatible_override_is_rejected_and_leaves_the_run_unchanged(
    override, reason, pos_run, tmp_path
):
    folder = shutil.copytree(pos_run, tmp_path / "run")
    assert reason in refusal("train", f"resume={folder}", override)
    for name in ("config.yaml", "run.json", "metrics.json"):
        assert (folder / name).read_bytes() == (pos_run / name).read_bytes()


def test_the_data_of_a_resumed_run_may_move_but_not_change(tmp_path):
    data = write_columns(tmp_path / "a.tsv", sample("val"))
    train(tmp_path / "run", "data=files", f"data.train={data}")
    moved = data.rename(tmp_path / "b.tsv")
    assert run("train", f"resume={tmp_path}/run", f"data.train={moved}").code == 0
    moved.write_text(moved.read_text().replace("NOUN", "VERB", 1))
    assert "have changed" in refusal("train", f"resume={tmp_path}/run")


@pytest.mark.parametrize("file_name", ["last.ckpt", "weights.safetensors"])
def test_a_full_disk_leaves_the_last_good_files(file_name, tmp_path, monkeypatch):
    train(tmp_path)
    before = next(tmp_path.rglob(file_name)).read_bytes()
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if file_name not in path.name:
            return write_bytes(path, content)
        write_bytes(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert "No space left" in refusal("train", f"resume={tmp_path}", "trainer.max_epochs=2")
    assert next(tmp_path.rglob(file_name)).read_bytes() == before
    assert not list(tmp_path.rglob("*.partial"))
    assert run("train", f"resume={tmp_path}").code == 0


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_that_has_a_model_but_no_checkpoint_is_not_retrained(finished, pos_run, tmp_path):
    folder = shutil.copytree(pos_run, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints")
    if not finished:
        (folder / "metrics.json").unlink()
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert f"init_from={folder}" in refusal("train", f"resume={folder}")
    with pytest.raises(padless.ConfigError, match="init_from"):
        padless.train(overrides=[f"resume={folder}", "trainer.max_epochs=9"])
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_resuming_from_a_damaged_checkpoint_is_rejected(pos_run, tmp_path):
    last = shutil.copytree(pos_run, tmp_path / "run") / "checkpoints/last.ckpt"
    last.write_bytes(last.read_bytes()[:5000])
    assert "last.ckpt is damaged" in refusal("train", f"resume={tmp_path}/run")
