"""The training shell with a LightningModule and a LightningDataModule that aren't the tagger's.

The task, a small regression, is in `regression_task/`.
"""

import csv
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import (
    ALL_PACKAGES,
    ROOT,
    assert_identical,
    checkpoint,
    finish,
    logged,
    metrics,
    refusal,
    run,
    start,
)
from spies import DISTURB

import padless

TASK_FOLDER = Path(__file__).with_name("regression_task")
TASK = ["--config-dir", TASK_FOLDER, "experiment=regression"]
pytestmark = pytest.mark.filterwarnings("ignore:Attribute 'net' is an instance")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(folder, *overrides):
    result = run("train", *TASK, *overrides, f"hydra.run.dir={folder}")
    assert result.code == 0, result.err
    return result


def saved_config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def best_checkpoint(folder):
    return torch.load(Path(folder, "checkpoints/best.ckpt"), weights_only=True)


def assert_same_run(resumed, unbroken):
    assert_identical(checkpoint(resumed)["state_dict"], checkpoint(unbroken)["state_dict"])
    assert_identical(
        best_checkpoint(resumed)["state_dict"], best_checkpoint(unbroken)["state_dict"]
    )
    assert checkpoint(resumed)["lr_schedulers"] == checkpoint(unbroken)["lr_schedulers"]
    assert metrics(resumed)["test/loss"] == metrics(unbroken)["test/loss"]


def test_a_run_writes_its_metrics_report_and_checkpoints(tmp_path):
    result = train("run")
    found, losses = metrics("run"), logged("run", "val/loss")
    assert found.keys() == {"val/loss", "val/gain", "test/loss", "train/loss", "train/seconds"}
    assert found["val/loss"] == min(losses) < losses[0] / 2
    assert found["train/loss"] == logged("run", "train/loss")[-1]
    assert f"val/loss {losses[0]:.4g}" in result.out and "%" not in result.out
    page = Path("run/report.html").read_text()
    assert f"validation, epoch 2: {losses[1]:.4g}" in page and "gain, by epoch" in page
    assert checkpoint("run")["hyper_parameters"] == {"compile": False}
    assert checkpoint("run")["datamodule_hyper_parameters"]["sizes"] == {"train": 48, "val": 16}
    assert saved_config("run")["data"]["data_dir"] == str(tmp_path / "data")
    assert not saved_config("run").keys() & {"vocabulary", "optimizer", "strategy"}


@pytest.mark.parametrize("monitor", [[], ["monitor.metric=val/gain", "monitor.mode=max"]])
def test_the_best_weights_are_tested_and_saved_and_training_stops_early(monitor):
    worse = "model._target_=regression.Worsening", "callbacks.early_stopping.patience=2"
    train("run", *worse, *monitor, "trainer.max_epochs=9")
    train("two", "trainer.max_epochs=2")
    losses = logged("run", "val/loss")
    assert len(losses) == 4 and metrics("run")["test/loss"] == pytest.approx(losses[1])
    assert_identical(best_checkpoint("run")["state_dict"], checkpoint("two")["state_dict"])

    assert "early stopping has ended" in run("train", "resume=run", "trainer.max_epochs=12").err

    from regression import Module, Net

    loaded = Module.load_from_checkpoint(
        "run/checkpoints/best.ckpt", net=Net(8), optimizer=None, scheduler=None
    )
    assert_identical(loaded.state_dict(), best_checkpoint("run")["state_dict"])


def test_the_seed_determines_the_result():
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        train(name, f"seed={seed}", "trainer.max_epochs=1")
    assert metrics("a")["val/loss"] == metrics("b")["val/loss"] != metrics("c")["val/loss"]


@pytest.mark.filterwarnings("ignore:.*IterableDataset")
@pytest.mark.parametrize("step", [3, 7, 10])  # in epoch 1, at the start of epoch 2, in epoch 2
@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "data.stream=true",
        "trainer.val_check_interval=3",
        "trainer.accumulate_grad_batches=2 data.batch_size=4",
        pytest.param("data.num_workers=1", marks=pytest.mark.slow),
    ],
)
def test_a_stopped_run_resumes_exactly(overrides, step, monkeypatch):
    settings = [*overrides.split(), DISTURB, "checkpoint_minutes=0"]
    train("unbroken", *settings)
    monkeypatch.setenv("DISTURB", f"{step}:raise:")
    with pytest.raises(ZeroDivisionError):
        train("run", *settings)
    assert checkpoint("run")["global_step"] == step - 1
    monkeypatch.delenv("DISTURB")
    assert run("train", "resume=run").code == 0
    assert_same_run("run", "unbroken")


@pytest.mark.slow
def test_two_ranks_with_workers_stop_on_ctrl_c_and_resume_from_another_folder(tmp_path):
    settings = [*TASK, DISTURB, "trainer.devices=2", "data.num_workers=1", "data.batch_size=4"]
    settings.append("+callbacks.save._target_=regression.SaveBuffers")
    assert run("train", *settings, "hydra.run.dir=unbroken").code == 0
    # Both ranks have the same BatchNorm statistics.
    assert_identical(torch.load("mean-0.pt"), torch.load("mean-1.pt"))

    stop = {"DISTURB": "8:SIGINT:group"}
    result = finish(start(*settings, "hydra.run.dir=run", cwd=tmp_path, env=stop))
    assert result.code == 130 and "Traceback" not in result.err, result.err
    assert checkpoint("run")["padless"]["position"] == (1, 4)
    result = finish(start("resume=.", cwd=tmp_path / "run"))
    assert result.code == 0, result.err
    assert_same_run("run", "unbroken")


def test_resume_rejects_incompatible_overrides_and_applies_the_others():
    interpolated = "data.train=${strategy._target_}"
    train("unbroken", "trainer.max_epochs=2")
    train("run", "trainer.max_steps=4", interpolated)
    for override, cause in [
        ("model.net.width=9", "saved weights"),
        ("monitor.metric=val/gain", "best weights so far"),
        ("+note=first", "no effect"),
        ("data.batch_size=4 trainer.max_steps=9", "in an epoch was 6, and is now 12"),
    ]:
        copy = shutil.copytree("run", cause)
        assert cause in refusal("train", f"resume={copy}", *override.split())
    longer = "trainer.max_steps=-1", "trainer.max_epochs=2", "strategy=mask"
    assert run("train", "resume=run", *longer).code == 0
    assert saved_config("run")["data"]["train"] == "padless.strategies.Mask"
    assert checkpoint("run")["global_step"] == checkpoint("unbroken")["global_step"]


def test_a_module_with_only_a_training_step_trains_and_resumes():
    train("run", "model=minimal", "data._target_=regression.OnlyTraining")
    assert metrics("run").keys() == {"train/loss", "train/seconds"}
    assert metrics("run")["train/loss"] < 0.1
    assert run("train", "resume=run", "trainer.max_epochs=4").code == 0
    assert_identical(best_checkpoint("run")["state_dict"], checkpoint("run")["state_dict"])


def test_model_and_data_targets_need_no_yaml_file_and_for_data_receives_the_data():
    model = "model._target_=regression.Sized", "+model.lr=0.01"
    data = "data._target_=regression.OnlyTraining", "+data.data_dir=.", "+data.sizes={train:24}"
    result = run("train", "--config-dir", TASK_FOLDER, *model, *data, "hydra.run.dir=run")
    assert result.code == 0, result.err
    assert saved_config("run")["model"] == {"_target_": "regression.Sized", "lr": 0.01}
    assert best_checkpoint("run")["state_dict"]["size"] == 24


def test_a_number_in_data_train_is_not_turned_into_a_path():
    train("run", "data.train=0.8", "trainer.max_epochs=1")
    assert saved_config("run")["data"]["train"] == 0.8


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model._target_=no.Such", "model: there is no no to import"),
        ("+model.label_smoothing=0.1", "model: .*'label_smoothing'"),
        ("+model.net.depth=2", "model.net: .*'depth'"),
        ("+data.shuffle=true", "data: .*'shuffle'"),
        ("model=minimal model._target_=regression.Sized +model.rl=1", "unknown key model.rl"),
        ("model=minimal model._target_=torch.nn.Identity", "must give a lightning.LightningModule"),
        ("strategy=pad", "strategy would have no effect"),
        ("+note=first", "note would have no effect"),
        ("paths.data_dir=x data.data_dir=y", "paths.data_dir would have no effect"),
        ("monitor.metric=val/acc", "val/acc, but validation logs val/loss, val/gain"),
        ("monitor.mode=max", "highest val/loss. Add monitor.mode=min"),
        ("++optimizer.lr=0.1", "Did you mean model.optimizer.lr"),
        ("monitor.mode=lowest", "monitor.mode must be 'min' or 'max'"),
        ("+monitor.patience=3", "unknown key monitor.patience"),
        ("callbacks.early_stopping.mode=max", "monitor.mode is min"),
        ("model=minimal data._target_=regression.OnlyTraining +model.lr=1e30", "not finite"),
    ],
)
def test_a_config_mistake_gets_one_clear_error_message(overrides, cause):
    assert re.search(cause, refusal("train", *TASK, *overrides.split()))


def test_unused_config_keys_in_an_experiment_file_are_reported():
    Path("experiment").mkdir()
    shutil.copytree(TASK_FOLDER, ".", dirs_exist_ok=True)
    text = (TASK_FOLDER / "experiment/regression.yaml").read_text()
    Path("experiment/tagged.yaml").write_text(text + "tags: [first]\n")
    Path("experiment/unused.yaml").write_text(text + "strategy: {kernel: torch}\n")
    assert "nothing reads tags" in run("train", "-cd", ".", "experiment=tagged").err
    assert "strategy.kernel would have no" in refusal("train", "-cd", ".", "experiment=unused")


def test_a_bug_in_the_module_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        train("run", "model=minimal", "model._target_=regression.Buggy")


def test_a_sweep_is_reported_without_percentages():
    swept = "-m", "model.net.width=2,8", "seed=0,1", "trainer.max_epochs=1", "hydra.sweep.dir=sweep"
    assert run("train", *TASK, *swept).code == 0
    table = run("report", "runs=sweep").out
    mean = (metrics("sweep/0")["val/gain"] + metrics("sweep/1")["val/gain"]) / 2
    assert f"{mean:.4g} ± " in table and "%" not in table
    with Path("sweep/report.csv").open() as file:
        assert float(next(csv.DictReader(file))["val/gain_mean"]) == pytest.approx(mean)
    assert 'width="-' not in Path("sweep/report.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "mode"), [("val/loss", min), ("val/gain", max)])
def test_optuna_optimizes_in_the_direction_of_monitor_mode(metric, mode, tmp_path):
    pytest.importorskip("optuna")
    search = "sweep=search", "model.optimizer.lr=interval(0.001,0.1)", "hydra.sweeper.n_trials=3"
    monitor = f"monitor.metric={metric}", f"monitor.mode={mode.__name__}"
    process = start(*TASK, *search, *monitor, "hydra.sweep.dir=s", cwd=tmp_path, env=ALL_PACKAGES)
    assert (result := finish(process)).code == 0, result.err
    values = {metrics(f"s/{trial}")[metric] for trial in range(3)}
    chosen = yaml.safe_load(Path("s/optimization_results.yaml").read_text())["best_value"]
    assert len(values) == 3 and chosen == mode(values)


def test_padless_train_trains_and_resumes_without_changing_the_global_random_state():
    overrides = [f"hydra.searchpath=['file://{TASK_FOLDER}']", "experiment=regression"]
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first = padless.train(overrides=[*overrides, "trainer.max_epochs=1"], folder="run")
    longer = padless.train(overrides=["resume=run", "trainer.max_epochs=3"])
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert before == after and longer.metrics["val/loss"] < first.metrics["val/loss"]
    with pytest.raises(padless.ConfigError, match="only with TaggingData"):
        padless.train("train.tsv", overrides=[*overrides, "data=regression"])


@pytest.mark.slow
def test_a_custom_model_and_data_can_be_the_defaults_in_train_yaml(tmp_path):
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copytree(TASK_FOLDER, "conf", dirs_exist_ok=True)
    shutil.copy(TASK_FOLDER / "regression.py", ".")
    defaults = Path("conf/train.yaml")
    defaults.write_text(re.sub(r"- (data|model): \w+", r"- \1: regression", defaults.read_text()))
    overrides = "keep=last", "data._target_=regression.OnlyTraining", "model=minimal"
    command = ["-m", "padless", "train", *overrides, "hydra.run.dir=run"]
    result = finish(start(cwd=tmp_path, program=command, env={"PYTHONPATH": "src"}))
    assert result.code == 0, result.err
    assert saved_config("run")["data"]["sizes"] == {"train": 48, "val": 16}


def test_checkpoints_handle_lazy_layers_complex_weights_and_numpy_or_hydra_state():
    train("run", "model=minimal", "model._target_=regression.Unusual", "keep=last")
    assert checkpoint("run")["own"] == [0.5, {"train": 48, "val": 16}]
