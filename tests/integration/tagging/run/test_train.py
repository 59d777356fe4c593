"""Tests of `padless train` on one device: its output, its choice of model, and its main options."""

import csv
import json

import pytest
import torch
from helpers import (
    ALL_PACKAGES,
    IN_THE_CLONE,
    assert_identical,
    checkpoint,
    finish,
    logged,
    metrics,
    run,
    start,
)
from taggers import TINY, best_weights, sentences_of, train, write_columns

import padless
from padless.tagging.corpus.download import SAMPLE


@pytest.mark.slow
def test_a_first_run_prints_its_summary_without_warnings_and_writes_its_files(tmp_path):
    result = finish(start(*TINY, cwd=tmp_path))
    assert (result.code, result.err) == (0, "")
    for expected in (
        "sample: 360 train",
        "loss",
        "tokens/s",
        "padding share",
        "predict model=runs/",
    ):
        assert expected in result.out
    (folder,) = (tmp_path / "runs").iterdir()
    for name in ("config.yaml", "checkpoints/last.ckpt", "model/model.json", "report.html"):
        assert (folder / name).is_file()
    with (folder / "logs/version_0/metrics.csv").open() as log:
        assert {"train/loss", "val/accuracy", "test/accuracy"} <= set(next(csv.reader(log)))


@pytest.mark.slow
def test_spawned_loader_workers_as_on_macos_print_no_warnings(tmp_path):
    program = "import multiprocessing, sys; multiprocessing.set_start_method('spawn');"
    program += "from padless.cli import main; sys.exit(main(sys.argv[1:]))"
    arguments, clone = ["train", *TINY, "data.num_workers=1"], IN_THE_CLONE | ALL_PACKAGES
    result = finish(start(*arguments, cwd=tmp_path, env=clone, program=["-c", program]))
    assert (result.code, result.err) == (0, "")


@pytest.mark.parametrize(("fixture", "name"), [("pos_run", "accuracy"), ("ner_run", "f1")])
def test_the_best_model_is_saved_and_tested(fixture, name, request, tmp_path):
    folder = request.getfixturevalue(fixture)
    found = metrics(folder)
    curve = [epoch[f"val/{name}"] for epoch in checkpoint(folder)["progress"]["epochs"]]
    assert found["val/score"] == found[f"val/{name}"] == max(curve) > 0.4
    assert found["train/padding_share"] == 0
    tokens = found["train/tokens_per_second"] * found["train/seconds"]
    assert tokens == pytest.approx(3869 * len(curve))  # The training split has 3869 tokens.
    for split in ("val", "test"):
        output = tmp_path / "scores.json"
        run("evaluate", f"model={folder}", f"input={SAMPLE / split}.tsv", f"output={output}")
        assert json.loads(output.read_text())[name] == found[f"{split}/{name}"]


def test_early_stopping_keeps_the_best_weights_and_not_the_last(tmp_path):
    """The val tags are the opposite of the training tags, so learning lowers the val score."""
    data = write_columns(tmp_path / "a", sentences_of(*["a/N b/V c/N d/V e/N f/V g/N"] * 3))
    opposite = write_columns(tmp_path / "b", sentences_of("a/V b/N c/V d/N e/V f/N g/V"))
    files = "data=files", f"data.train={data}", f"data.val={opposite}", f"data.test={opposite}"
    train(
        tmp_path / "run",
        *files,
        "trainer.max_epochs=60",
        "scheduler=constant",
        "optimizer.lr=0.02",
        "callbacks.early_stopping.patience=20",
    )
    curve = [epoch["val/score"] for epoch in checkpoint(tmp_path / "run")["progress"]["epochs"]]
    assert len(curve) < 60 and metrics(tmp_path / "run")["test/accuracy"] == max(curve) > curve[-1]

    before = checkpoint(tmp_path / "run")["global_step"]
    assert run("train", f"resume={tmp_path / 'run'}").code == 0
    assert checkpoint(tmp_path / "run")["global_step"] == before
    more_patience = "callbacks.early_stopping.patience=22"
    assert run("train", f"resume={tmp_path / 'run'}", more_patience).code == 0
    assert checkpoint(tmp_path / "run")["global_step"] == before + 2


def test_a_metric_of_any_tag_column_can_choose_the_best_epoch(tmp_path):
    metric = (
        "{_target_:torchmetrics.classification.MulticlassAccuracy,average:micro,tag_column:ner}"
    )
    settings = "data.tag_column=[upos,ner]", f"metrics.ner={metric}", "trainer.max_epochs=3"
    train(tmp_path, *settings, "optimizer.lr=0.05", "monitor.metric=val/ner", "monitor.mode=min")
    curve, found = logged(tmp_path, "val/ner"), metrics(tmp_path)
    assert found["val/ner"] == min(curve) < max(curve)
    assert found["val/ner"] == pytest.approx(found["val/ner/accuracy"])


def test_report_shows_a_monitored_loss_as_a_number_and_not_a_percentage(tmp_path):
    train(tmp_path / "run", "monitor.metric=val/loss", "monitor.mode=min")
    loss = metrics(tmp_path / "run")["val/loss"]
    assert f"   {loss:.4g}" in run("report", f"runs={tmp_path}").out


def test_mask_and_pack_train_to_the_same_weights(tmp_path):
    variants = {"pack": [], "stock": ["strategy.kernel=torch"], "mask": ["strategy=mask"]}
    for name, overrides in variants.items():
        train(
            tmp_path / name, *overrides, "batching=random", "optimizer=sgd", "trainer.max_steps=8"
        )
        torch.testing.assert_close(best_weights(tmp_path / name), best_weights(tmp_path / "pack"))
    assert metrics(tmp_path / "mask")["train/padding_share"] > 0.2


@pytest.mark.parametrize(
    "overrides",
    [
        "strategy=pad strategy.length=64 batching=random batching.max_sentences=10",
        "model/encoder=gru model.encoder.num_layers=2 scheduler=cosine optimizer=adam",
        "trainer=mixed model/head=crf",
        "trainer.val_check_interval=0.5 trainer.num_sanity_val_steps=1 logger=none callbacks=none",
        "trainer.gradient_clip_algorithm=value trainer.enable_progress_bar=false",
        "trainer.limit_val_batches=0",
        f"seed={2**64 - 1} trainer.gradient_clip_val={2**64}",
        "trainer.reload_dataloaders_every_n_epochs=1 trainer.use_distributed_sampler=false",
        "trainer.strategy=ddp",
        "debug=profile",
    ],
)
def test_the_model_learns_with_non_default_options(overrides, tmp_path):
    """For comparison, always predicting the most common tag gives an accuracy of about 1/6."""
    train(tmp_path, "optimizer.lr=0.03", "trainer.max_epochs=2", *overrides.split())
    assert metrics(tmp_path)["test/accuracy"] > 0.6
    assert padless.load(tmp_path).tag([["the", "door"]])[0].tags == ["DET", "NOUN"]


@pytest.mark.parametrize(
    ("override", "steps"), [("trainer.fast_dev_run=true", 1), ("debug=default", 3)]
)
def test_a_debug_run_takes_a_few_steps_and_saves_the_model(override, steps, tmp_path):
    train(tmp_path, override)
    last = checkpoint(tmp_path)
    assert last["global_step"] == steps
    assert_identical(
        list(padless.load(tmp_path).network.parameters()), [*last["state_dict"].values()]
    )


def test_config_dir_adds_a_users_own_config_files(tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/x.yaml").write_text("# @package _global_\nseed: 77\n")
    train(
        tmp_path / "run", "--config-dir", tmp_path / "mine", "experiment=x", "trainer.max_steps=1"
    )
    assert "seed: 77" in (tmp_path / "run/config.yaml").read_text()


def test_the_large_batch_recipe_trains_on_a_cpu_as_it_would_on_a_gpu(tmp_path):
    overrides = "experiment=ewt_large_batch", "data=sample", f"hydra.run.dir={tmp_path}"
    result = run("train", *TINY, *overrides)
    assert result.code == 0, result.err
    assert "up to 4,096 tokens" in result.out and "optimizer   AdamW" in result.out
