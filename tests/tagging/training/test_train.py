"""One device, in this process."""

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
    metrics,
    refusal,
    run,
    start,
)
from hydra import compose, initialize_config_dir
from taggers import TINY, best_weights, sample, scores, sentences_of, train, write_columns

import padless
from padless.shell.config import CONF
from padless.shell.config.resolve import resolve
from padless.tagging.corpus.download import SAMPLE
from padless.training import schedules


@pytest.mark.slow
def test_a_first_run_prints_only_its_own_words(tmp_path):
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
def test_spawned_loader_workers_as_on_macos_print_nothing(tmp_path):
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


def test_early_stopping_keeps_the_best_not_the_last(tmp_path):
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


def test_the_same_seed_gives_the_same_weights(tmp_path):
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        train(tmp_path / name, f"seed={seed}", "trainer.max_steps=5")
    assert_identical(best_weights(tmp_path / "a"), best_weights(tmp_path / "b"))
    weights = [best_weights(tmp_path / name)["head.linear.weight"] for name in "ac"]
    assert not torch.equal(*weights)


def test_exact_strategies_train_to_the_same_weights(tmp_path):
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
def test_other_configs_learn(overrides, tmp_path):
    """For comparison, always predicting the most common tag gives an accuracy of about 1/6."""
    train(tmp_path, "optimizer.lr=0.03", "trainer.max_epochs=2", *overrides.split())
    assert metrics(tmp_path)["test/accuracy"] > 0.6
    assert padless.load(tmp_path).tag([["the", "door"]])[0].tags == ["DET", "NOUN"]


@pytest.mark.parametrize(
    ("override", "steps"), [("trainer.fast_dev_run=true", 1), ("debug=default", 3)]
)
def test_a_trial_run_takes_a_few_steps_and_leaves_their_model(override, steps, tmp_path):
    train(tmp_path, override)
    last = checkpoint(tmp_path)
    assert last["global_step"] == steps
    assert_identical(
        list(padless.load(tmp_path).network.parameters()), [*last["state_dict"].values()]
    )


def test_a_split_may_be_several_files(tmp_path):
    paths = [write_columns(tmp_path / f"{n} é.tsv", sample()[n : n + 180]) for n in (0, 180)]
    splits = f"data.train=[{paths[0]},{paths[1]}]", f"data.val={paths[0]}"
    assert "0 é.tsv, 180 é.tsv: 360 train" in train(tmp_path / "run", "data=files", *splits).out


def test_the_report_plots_the_losses(ner_run):
    page, progress = (ner_run / "report.html").read_text(), checkpoint(ner_run)["progress"]
    assert len(progress["steps"]) > len(progress["epochs"]) == 5
    for step, loss in progress["steps"].items():
        assert f"training, step {step}: {loss:.3f}" in page
    for number, epoch in enumerate(progress["epochs"], 1):
        assert f"validation, epoch {number}: {epoch['val/loss']:.3f}" in page


@pytest.mark.parametrize(
    "path", sorted(CONF.glob("*/**/*.yaml")), ids=lambda p: str(p.relative_to(CONF))
)
def test_every_config_file_composes(path):
    if path.parent.name == "sweep":
        pytest.importorskip("optuna")
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = resolve(compose("train", [f"{path.parent.relative_to(CONF)}={path.stem}"]))
    assert config["model"]["head"]["_target_"].startswith("padless.")


@pytest.mark.parametrize("schedule", [schedules.linear, schedules.cosine])
def test_a_schedule_rises_and_then_falls(schedule):
    factors = [schedule(progress, warmup=0.2) for progress in (0, 0.1, 0.2, 0.6, 1)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5, 0])


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("sead=1", "unknown key sead. Did you mean seed?"),
        ("model.hidden_size=3", "model.encoder.hidden_size"),
        ("trainer.max_epoch=3", "Did you mean trainer.max_epochs?"),
        ("strategy=ddp", "trainer.devices=2"),
        ("strategy=pad strategy.kernel=torch", "strategy.kernel doesn't apply"),
        ("strategy.kernel=fast", "strategy.kernel must be"),
        ("strategy=mask strategy.length=59", "strategy.length is 59"),
        ("data=nope", "Choose from: files"),
        ("data=files", "needs data.train"),
        ("data.train=mine.conll", "Add data=files"),
        ("data=files data.train=absent.conll", "absent.conll"),
        ("data.tag_column=xpos", "tag_column"),
        ("data.encoding=klingon", "data.encoding must be"),
        ("vocabulary.gazetteers=[absent.txt]", "absent.txt"),
        ("vectors.file=absent.vec", "absent.vec"),
        ("init_from=absent", "no such folder"),
        ("batching.max_tokens=0", "batching.max_tokens must be"),
        ("seed=abc", "seed must be"),
        (f"seed={2**64}", "seed must be less than"),
        (f"batching.max_tokens={2**63}", "batching.max_tokens must be less than"),
        ("seed=1,2", "multirun"),
        ("seed=[", "seed=["),
        ("model.dropout=1.5", "model.dropout must be"),
        ("model.miss_cost=1", "plain tags"),
        ("+model.encoder.depth=2", "model.encoder"),
        ("optimizer.betas=[2,2]", "optimizer"),
        ("trainer.accelerator=gpu trainer.devices=64", "more CUDA GPUs"),
        ("trainer.devices=0", "trainer.devices must be"),
        ("trainer.num_nodes=2", "torchrun"),
        ("trainer.precision=7", "Precision"),
        ("trainer.max_epochs=-1", "scheduler=constant"),
        ("trainer.val_check_interval=9999", "val_check_interval"),
        ("trainer.default_root_dir=x", "use hydra.run.dir"),
        ("trainer.enable_checkpointing=false", "resume= needs"),
        ("trainer.strategy=fsdp", "use your own Trainer"),
        ("ckpt_path=a.ckpt", "use resume=RUN"),
        ("+ckpt_path=a.ckpt", "use resume=RUN"),
        ("trainer.ckpt_path=a.ckpt", "use resume=RUN"),
        ("metrics=foo", "metrics must be"),
        ("+optimizer.groups=3", "optimizer.groups must be"),
        ("optimizer.groups.head.betas=[2,2]", "optimizer"),
        ("metrics.x._target_=torchmetrics.classification.MulticlassAUROC", "tag numbers"),
        ("scheduler=plateau scheduler.monitor=val/score", "scheduler.mode=max"),
        ("callbacks=model_checkpoint callbacks.model_checkpoint.monitor=val/f1", "mode=max"),
        ("scheduler=onecycle +scheduler.total_steps=3", "less than the run's 34"),
        ("scheduler=onecycle +scheduler.max_lr=1 optimizer.groups.head.lr=1", "would replace"),
        ("keep=worst", "keep must be 'best' or 'last'"),
        ("data.scheme=iob3", "data.scheme must be"),
        ("scheduler=onecycle trainer.max_epochs=-1", "scheduler=constant"),
        ("scheduler=plateau scheduler.monitor=val/nope", "must be one of val/loss"),
        ("scheduler=plateau trainer.limit_val_batches=0", "validation"),
        ("scheduler=plateau +scheduler.interval=step", "after each validation"),
        ("scheduler._target_=torch.optim.lr_scheduler.StepLR", "warmup"),
        ("~scheduler.warmup", "warmup"),
        ("optimizer.groups.decoder.lr=1", "optimizer.groups.decoder has no weights"),
        ("optimizer.groups.head.rate=1", "optimizer.groups.head.rate"),
        ("optimizer.groups.head.lr=-1", "optimizer.groups.head.lr must be"),
        ("callbacks.early_stopping.monitor=val/loss", "mode=min"),
        ("+callbacks.x._target_=lightning.pytorch.callbacks.BatchSizeFinder", "max_tokens"),
        ("+callbacks.x._target_=torch.nn.Identity", "not a Lightning callback"),
        ("+callbacks.x.patience=3", "needs a _target_"),
        ("callbacks=model_checkpoint +callbacks.model_checkpoint.filename=last", "run's own"),
        ("callbacks=model_checkpoint callbacks.model_checkpoint.monitor=nope", "nope"),
        ("callbacks=lr_monitor logger=none", "no logger"),
        ("metrics.f1._target_=torchmetrics.MeanMetric", "another name"),
        ("metrics.x._target_=torch.nn.Identity", "torchmetrics Metric"),
        ("metrics.x._target_=torchmetrics.classification.MulticlassConfusionMatrix", "one number"),
        ("callbacks.early_stopping._target_=no.Such", "callbacks.early_stopping"),
        ("optimizer.lr=1e30", "not finite"),
        ("resume=absent", "not a run folder"),
    ],
)
def test_a_mistake_gets_one_clear_message(overrides, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal("train", *TINY, *overrides.split())


def test_a_missing_logger_names_its_config(tmp_path, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.loggers.wandb._WANDB_AVAILABLE", False)
    assert "logger.wandb" in refusal("train", "logger=wandb", f"hydra.run.dir={tmp_path}")


@pytest.mark.parametrize("name", ["my données, [v2] (1).tsv", "a=b's ${x}.tsv", "2024"])
def test_any_path_works_on_the_command_line(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_columns(tmp_path / name, sample("val"))
    (tmp_path / "names, [1].txt").write_text("the\n")
    folder = "run é, [1] {x}"
    train(folder, "data=files", f"data.train={name}", "vocabulary.gazetteers=names, [1].txt")
    assert run("train", f"resume={folder}", "trainer.max_epochs=2").code == 0
    assert run("evaluate", f"model={folder}", f"input={name}").code == 0


def test_a_new_run_never_overwrites_results_but_may_follow_a_failure(tmp_path):
    refusal("train", "data=files", "data.train=absent", f"hydra.run.dir={tmp_path}")
    train(tmp_path, "trainer.max_steps=1")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "never overwrites" in refusal("train", "seed=1", f"hydra.run.dir={tmp_path}")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_faults_in_gold_tags_are_reported_and_count_as_errors(tmp_path):
    lines = ["Oslo/B-LOC wins/O"] * 40 + ["in/O Lima/I-LOC"]
    data = write_columns(tmp_path / "a", sentences_of(*lines))
    val = write_columns(tmp_path / "b", sentences_of("Oslo/B-LOC wins/O", "Oslo/B-ORG wins/O"))
    files = "data=files", f"data.train={data}", f"data.val={val}"
    result = train(tmp_path / "run", *files, "trainer.max_epochs=15", "optimizer.lr=0.05")
    assert "train: 1 tags break the BIO scheme" in result.err
    assert "training never saw, and count as errors: B-ORG" in result.err
    assert "2 of the 2 val sentences are in train too" in result.err
    assert scores(tmp_path / "run")["val/f1"] == 0.5


def test_a_runs_accuracy_counts_illegal_gold_tags_as_written(tmp_path):
    data = write_columns(tmp_path / "a", sentences_of(*["in/O Oslo/B-LOC"] * 40))
    val = write_columns(tmp_path / "b", sentences_of("in/O Oslo/B-LOC", "in/O Oslo/I-LOC"))
    added = (
        "metrics.mine={_target_: torchmetrics.classification.MulticlassAccuracy, average: micro}"
    )
    files = "data=files", f"data.train={data}", f"data.val={val}"
    train(tmp_path / "run", *files, added, "trainer.max_epochs=15", "optimizer.lr=0.05")
    found, again = scores(tmp_path / "run"), padless.evaluate(tmp_path / "run", val)
    assert (found["val/accuracy"], found["val/mine"], found["val/f1"]) == (0.75, 0.75, 1)
    assert (again["accuracy"], again["f1"]) == (0.75, 1)
    assert again["confusions"] == [{"gold": "I-LOC", "predicted": "B-LOC", "count": 1}]


@pytest.mark.parametrize(("lr", "warns"), [(0.001, True), (0.03, False)])
def test_a_model_that_finds_no_entity_gets_a_warning(lr, warns, tmp_path):
    settings = "trainer.max_epochs=3", f"optimizer.lr={lr}"
    result = train(tmp_path, "data.tag_column=ner", *settings)
    assert ("finds no entity of the val or test data" in result.err) == warns
    assert (metrics(tmp_path)["val/f1"] == 0) == warns


def test_answers_come_in_the_users_own_scheme(tmp_path):
    line = "New/B_LOC York/L_LOC and/O Oslo/U_LOC"
    data = write_columns(tmp_path / "a", sentences_of(*[line] * 40))
    train(
        tmp_path / "run",
        "data=files",
        f"data.train={data}",
        "trainer.max_epochs=15",
        "optimizer.lr=0.05",
    )
    (gold,) = sentences_of(line)
    (tagged,) = padless.load(tmp_path / "run").tag([gold.tokens])
    assert tagged.tags == gold.tags
    assert [(e.type, e.text) for e in tagged.entities] == [("LOC", "New York"), ("LOC", "Oslo")]


def test_a_sentence_of_10000_tokens_trains_and_is_tagged_whole(tmp_path):
    long = padless.Sentence(["New", "York", "is", "big"] * 2500, ["B-X", "I-X", "O", "O"] * 2500)
    data = write_columns(tmp_path / "a", [long, *sample("val", "ner")])
    short = write_columns(tmp_path / "b", sample("test", "ner"))
    train(
        tmp_path / "run", "data=files", f"data.train={data}", f"data.val={short}", "model/head=crf"
    )
    assert checkpoint(tmp_path / "run")["progress"]["totals"]["tokens"] == 10_584
    (tagged,) = padless.load(tmp_path / "run").tag([long.tokens])
    assert len(tagged.tags) == 10_000 and all(0 < score <= 1 for score in tagged.scores)


def test_users_add_configs_of_their_own(tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/x.yaml").write_text("# @package _global_\nseed: 77\n")
    train(
        tmp_path / "run", "--config-dir", tmp_path / "mine", "experiment=x", "trainer.max_steps=1"
    )
    assert "seed: 77" in (tmp_path / "run/config.yaml").read_text()
