"""Tests of Lightning's callbacks and PyTorch's schedulers, set in the config and from Python."""

import io
import json
from contextlib import redirect_stdout
from itertools import pairwise

import forks
import pytest
import torch
from helpers import (
    assert_identical,
    checkpoint,
    finish,
    logged,
    metrics,
    refusal,
    run,
    start,
    stock_trainer,
)
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from omegaconf import OmegaConf
from spies import TRACE, HalveLearningRate, Trace
from taggers import TINY, best_weights, sample, sample_data, tiny_module, train, write_columns
from torch.optim import lr_scheduler

import padless
from padless.cli import main
from padless.training import schedules

STEPS_PER_EPOCH = 6
SIX_STEPS_PER_EPOCH = "batching.max_sentences=60"  # The sample has 360 training sentences.
pytestmark = pytest.mark.filterwarnings("ignore:SWA is currently only supported every epoch")


@pytest.fixture(params=["config", "python"])
def fit(request, tmp_path, capsys):
    """Return a function that trains a tiny model and returns the `Trace` of the fit.

    A test that uses this fixture runs twice, and gives its settings in two ways. The first
    argument holds overrides for `padless train`. The keyword arguments say the same for an
    ordinary Lightning Trainer.
    """

    def from_config(overrides, epochs=3, **_):
        result = train(
            tmp_path, SIX_STEPS_PER_EPOCH, TRACE, f"trainer.max_epochs={epochs}", *overrides.split()
        )
        Trace.latest.output = result.out
        return Trace.latest

    def from_python(_, epochs=3, callback=None, module=None, **options):
        data, trace = sample_data(max_sentences=60), Trace()
        options |= {"max_epochs": epochs, "callbacks": [trace, *filter(None, [callback])]}
        trainer = stock_trainer(
            tmp_path, logger=CSVLogger(tmp_path), gradient_clip_val=5.0, **options
        )
        trainer.fit(tiny_module(data, **module or {}), data)
        trace.output = capsys.readouterr().out
        return trace

    return from_config if request.param == "config" else from_python


def learning_rates(trace):
    """Return the learning rate of the first parameter group at each step."""
    return [rates[0] for rates in trace.rates]


def test_model_checkpoint_keeps_the_epochs_with_the_lowest_loss(fit, tmp_path):
    trace = fit(
        "callbacks=model_checkpoint callbacks.model_checkpoint.save_top_k=2 "
        "+callbacks.model_checkpoint.save_last=true",
        epochs=4,
        callback=callbacks.ModelCheckpoint(monitor="val/loss", save_top_k=2, save_last=True),
    )
    kept = [torch.load(path, weights_only=True) for path in sorted(tmp_path.rglob("epoch=*.ckpt"))]
    best_epochs = torch.tensor(trace.val_losses).argsort()[:2].tolist()
    assert [stored["epoch"] for stored in kept] == sorted(best_epochs)
    weights = {name.removeprefix("network."): w for name, w in kept[0]["state_dict"].items()}
    assert_identical(weights, trace.epoch_weights[kept[0]["epoch"] + 1])


def test_any_checkpoint_works_with_predict_evaluate_and_init_from(tmp_path):
    every = "+callbacks.model_checkpoint.save_last=true", "callbacks.model_checkpoint.save_top_k=-1"
    folder = tmp_path / "run"
    train(folder, "callbacks=[default,model_checkpoint]", *every, "trainer.max_epochs=2")
    assert run("train", f"resume={folder}/checkpoints/last.ckpt", "trainer.max_epochs=3").code == 0
    paths = sorted((folder / "checkpoints").iterdir())
    prefixes = [path.name[:7] for path in paths]
    assert prefixes == ["epoch=0", "epoch=1", "epoch=2", "last.ck", "latest."]

    val = write_columns(tmp_path / "val", sample("val"))
    curve = [epoch["val/accuracy"] for epoch in checkpoint(folder)["progress"]["epochs"]]
    for path, accuracy in zip(paths, [*curve, curve[-1], curve[-1]], strict=True):
        run("evaluate", f"model={path}", f"input={val}", f"output={tmp_path}/scores")
        assert json.loads((tmp_path / "scores").read_text())["accuracy"] == accuracy
    run("predict", f"model={paths[0]}", f"input={val}", f"output={tmp_path}/tagged")
    run("evaluate", f"gold={val}", f"predicted={tmp_path}/tagged", f"output={tmp_path}/scores")
    assert json.loads((tmp_path / "scores").read_text())["accuracy"] == curve[0] < curve[-1]

    assert f"init_from={paths[0]}" in refusal("train", f"resume={paths[0]}")
    train(tmp_path / "next", f"init_from={paths[0]}", "optimizer.lr=0")
    assert metrics(tmp_path / "next")["val/accuracy"] == curve[0]
    assert "not a padless checkpoint" in refusal("predict", f"model={val}", f"input={val}")


def test_early_stopping_follows_the_validation_loss(fit):
    trace = fit(
        "callbacks.early_stopping.monitor=val/loss callbacks.early_stopping.mode=min "
        "callbacks.early_stopping.patience=1 +callbacks.early_stopping.min_delta=0.1 "
        "scheduler=constant optimizer.lr=0.03",
        epochs=30,
        callback=callbacks.EarlyStopping("val/loss", min_delta=0.1, patience=1),
        module={"scheduler": "constant", "lr": 0.03},
    )
    *gains, last = [before - after for before, after in pairwise(trace.val_losses)]
    assert len(gains) >= 2 and min(gains) > 0.1 >= last


def test_a_callback_that_can_have_no_effect_gets_a_warning(tmp_path):
    result = train(tmp_path / "a", "callbacks.early_stopping.monitor=val/f1")
    assert "early stopping watches val/f1, which isn't logged" in result.err
    result = train(tmp_path / "b", "callbacks=swa", "trainer.max_epochs=4", "trainer.max_steps=3")
    assert "SWA gives its average only after all epochs" in result.err


def test_learning_rate_monitor_logs_the_rates_that_were_used(fit, tmp_path):
    trace = fit(
        "callbacks=lr_monitor trainer.log_every_n_steps=1",
        callback=callbacks.LearningRateMonitor("step"),
        log_every_n_steps=1,
    )
    assert list(dict.fromkeys(logged(tmp_path, "lr-AdamW"))) == learning_rates(trace)
    assert len(set(learning_rates(trace))) == 3 * STEPS_PER_EPOCH


@pytest.mark.parametrize("bar", ["TQDMProgressBar", "RichProgressBar"])
def test_a_progress_bar_shows_the_steps_and_the_losses(fit, bar, monkeypatch):
    if bar == "RichProgressBar":
        # Drop rich's cached console, which may still write to an earlier test's stdout.
        monkeypatch.setattr(pytest.importorskip("rich"), "_console", None)
        monkeypatch.setenv("COLUMNS", "200")
    trace = fit(
        f"+callbacks.bar._target_=lightning.pytorch.callbacks.{bar}",
        callback=getattr(callbacks, bar)(),
        enable_progress_bar=True,
    )
    for shown in ("Epoch 2", f"{STEPS_PER_EPOCH}/{STEPS_PER_EPOCH}", "train/loss", "val/loss"):
        assert shown in trace.output


@pytest.mark.parametrize("wanted", [True, False])
def test_a_terminal_gets_the_progress_bar_unless_it_is_disabled(wanted, tmp_path):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    with redirect_stdout(Terminal()) as terminal:
        main(["train", *TINY, f"trainer.enable_progress_bar={wanted}", f"hydra.run.dir={tmp_path}"])
    assert ("Epoch 0" in terminal.getvalue()) == ("epoch 1/1" in terminal.getvalue()) == wanted


def average_weights(states):
    return {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]}


def test_swa_sets_the_learning_rate_and_ends_with_the_averaged_weights(fit):
    trace = fit(
        "callbacks=swa callbacks.swa.swa_lrs=0.02 callbacks.swa.swa_epoch_start=2 keep=last",
        epochs=5,
        callback=callbacks.StochasticWeightAveraging(0.02, 2, annealing_epochs=1),
    )
    assert learning_rates(trace)[2 * STEPS_PER_EPOCH :] == pytest.approx(
        [0.02] * 3 * STEPS_PER_EPOCH
    )
    torch.testing.assert_close(
        trace.module.network.state_dict(), average_weights(trace.epoch_weights[1:])
    )


def test_the_swa_average_is_saved_if_it_scores_best_or_with_keep_last(tmp_path):
    """The average loses to weights that still improve, and wins if the last head is zeroed."""
    swa = [
        SIX_STEPS_PER_EPOCH,
        TRACE,
        "callbacks=swa",
        "callbacks.swa.swa_epoch_start=2",
        "trainer.max_epochs=9",
    ]
    zero_head = "+callbacks.x._target_=spies.ZeroHeadBeforeValidation"
    for name, overrides, is_saved in [
        ("wins", [zero_head, "trainer.check_val_every_n_epoch=9"], True),
        ("loses", ["callbacks.swa.swa_lrs=0.01"], False),
        ("asked", ["callbacks.swa.swa_lrs=0.01", "keep=last"], True),
    ]:
        result = train(tmp_path / name, *swa, *overrides)
        average = average_weights(Trace.latest.epoch_weights[1:])
        saved = best_weights(tmp_path / name)
        assert all(torch.allclose(saved[key], average[key], atol=1e-5) for key in saved) == is_saved
        assert ("keep=last" in result.err) != is_saved
        scores = padless.evaluate(tmp_path / name, sample("val"))
        assert scores["accuracy"] == metrics(tmp_path / name)["val/accuracy"]
        assert run("train", f"resume={tmp_path / name}").code == 0
        assert_identical(best_weights(tmp_path / name), saved)


def test_an_exponential_moving_average_is_saved_with_its_own_score(tmp_path):
    ema = "+callbacks.ema._target_=lightning.pytorch.callbacks.EMAWeightAveraging"
    train(
        tmp_path,
        ema,
        "+callbacks.ema.decay=0.97",
        "trainer.max_epochs=2",
        "optimizer.lr=0.03",
        TRACE,
    )
    scores = padless.evaluate(tmp_path, sample("val"))
    assert scores["accuracy"] == metrics(tmp_path)["val/accuracy"]


def test_lr_find_sweeps_the_learning_rate_and_training_uses_its_suggestion(tmp_path):
    data = sample_data()
    module, trainer = tiny_module(data), stock_trainer(tmp_path, max_epochs=2)
    untrained = {name: weight.clone() for name, weight in module.state_dict().items()}
    tried = []

    def record_learning_rate(optimizer):
        tried.append(optimizer.param_groups[0]["lr"])

    module.on_before_optimizer_step = record_learning_rate
    # The hook would switch to dense gradients, which round differently from those of `direct`.
    module.takes_sparse_gradients = True
    finder = Tuner(trainer).lr_find(module, datamodule=data, min_lr=1e-5, num_training=60)
    assert tried == finder.results["lr"] and tried[-1] > 10_000 * tried[0]
    assert module.hparams.lr == finder.suggestion() != 0.003
    assert_identical(module.state_dict(), untrained)

    trainer.fit(module, data)
    direct = tiny_module(data, lr=finder.suggestion())
    stock_trainer(tmp_path / "direct", max_epochs=2).fit(direct, data)
    assert_identical(module.state_dict(), direct.state_dict())


def test_the_learning_rate_finder_callback_sets_the_peak_of_the_schedule(fit):
    trace = fit(
        "callbacks=lr_find callbacks.lr_find.num_training_steps=40",
        callback=callbacks.LearningRateFinder(1e-5, 1.0, 40),
    )
    found = trace.module.hparams.lr
    factors = [schedules.linear((n + 0.5) / 18, 0.05) for n in range(18)]
    assert found != 0.003 and learning_rates(trace) == pytest.approx([found * s for s in factors])


def test_overfit_batches_repeats_the_same_batches_until_they_are_learnt(fit):
    trace = fit(
        "trainer.overfit_batches=2 optimizer.lr=0.05 callbacks=none keep=last",
        epochs=25,
        overfit_batches=2,
        module={"lr": 0.05},
    )
    assert trace.batches == trace.batches[:2] * 25
    tags = {tuple(sentence.tokens): sentence.tags for sentence in sample()}
    batch = trace.module.collate([(tokens, tags[tuple(tokens)]) for tokens in trace.batches[0]])
    assert (trace.module.eval()(batch).argmax(1) == batch.tags).float().mean() > 0.95


def test_each_parameter_group_has_its_own_learning_rate_under_the_schedule(fit):
    groups = {"embedder": {"lr": 0.0, "words": {"lr": 0.03}}, "head": {"weight_decay": 0.5}}
    trace = fit(
        "optimizer.groups.embedder.lr=0.0 optimizer.groups.embedder.words.lr=0.03 "
        "optimizer.groups.head.weight_decay=0.5",
        module={"optimizer": {"groups": groups}},
    )
    for others, *named in trace.rates:
        assert named == pytest.approx([0, 10 * others, others])
    decays = [group["weight_decay"] for group in trace.trainer.optimizers[0].param_groups]
    assert decays == [0.01, 0.01, 0.01, 0.5]
    first, _, last = trace.epoch_weights
    frozen = [name for name in first if first[name].equal(last[name])]
    assert frozen == [
        n for n in first if n.startswith(("embedder.characters", "embedder.features"))
    ]


def test_a_callback_may_change_the_learning_rate(fit):
    trace = fit("+callbacks.halve._target_=spies.HalveLearningRate", callback=HalveLearningRate())
    factors = [schedules.linear((n + 0.5) / 18, 0.05) for n in range(18)]
    expected = [0.003 * factor / (1 + (n >= STEPS_PER_EPOCH)) for n, factor in enumerate(factors)]
    assert learning_rates(trace) == pytest.approx(expected)


def test_a_learning_rate_that_may_be_unintended_gets_a_warning(tmp_path):
    set_lr = "+callbacks.x._target_=forks.SetLearningRate"
    assert "to a peak of" in train(tmp_path / "a", set_lr).err
    train(tmp_path / "b", set_lr, "scheduler=constant", TRACE)
    assert learning_rates(Trace.latest) == pytest.approx([0.001] * 34)
    result = train(
        tmp_path / "c", "callbacks=lr_find", "~optimizer.lr", "scheduler=constant", TRACE
    )
    assert "ended lr_find after 34 steps" in result.err
    saved_lr = OmegaConf.load(tmp_path / "c/config.yaml").optimizer.lr
    assert set(learning_rates(Trace.latest)) == {saved_lr}


def reference_learning_rates(kind, step_arguments, **options):
    """Return the learning rates that a torch scheduler gives by itself, starting from 0.003.

    `step_arguments` holds the arguments of each call to `scheduler.step`.
    """
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.003)
    scheduler, rates = kind(optimizer, **options), []
    for arguments in step_arguments:
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*arguments)
    return rates


def test_the_onecycle_scheduler_spans_the_whole_run(fit):
    trace = fit("scheduler=onecycle", module={"scheduler": "onecycle"})
    expected = reference_learning_rates(
        lr_scheduler.OneCycleLR, [()] * 18, max_lr=0.003, total_steps=18
    )
    assert learning_rates(trace) == expected


def test_the_plateau_scheduler_follows_the_validation_loss(fit):
    options = {"threshold": 0.3, "patience": 1}
    trace = fit(
        "scheduler=plateau +scheduler.threshold=0.3",
        epochs=6,
        module={"scheduler": {"_target_": "plateau", **options}},
    )
    step_arguments = [(loss,) for loss in trace.val_losses]
    expected = reference_learning_rates(
        lr_scheduler.ReduceLROnPlateau, step_arguments, factor=0.5, **options
    )
    assert learning_rates(trace)[::STEPS_PER_EPOCH] == expected and expected[-1] < expected[0]


@pytest.mark.parametrize(
    ("kind", "overrides", "options", "expected"),
    [
        ("StepLR", "+scheduler.step_size=1", {"step_size": 1}, [1, 0.1, 0.01]),
        ("CosineAnnealingLR", "", {}, [1, 0.75, 0.25]),
        (
            "ExponentialLR",
            "+scheduler.gamma=0.5 +scheduler.interval=step",
            {"gamma": 0.5, "interval": "step"},
            [1, 2**-6, 2**-12],
        ),
        (
            "LambdaLR",
            "+scheduler.lr_lambda={_target_:forks.epoch_plus_one,_partial_:true}",
            {"lr_lambda": forks.epoch_plus_one},
            [1, 2, 3],
        ),
    ],
)
def test_any_torch_scheduler_can_be_named_as_the_target(fit, kind, overrides, options, expected):
    target = f"torch.optim.lr_scheduler.{kind}"
    trace = fit(
        f"scheduler=constant scheduler._target_={target} {overrides}",
        module={"scheduler": {"_target_": target, **options}},
    )
    assert learning_rates(trace)[::STEPS_PER_EPOCH] == pytest.approx(
        [0.003 * factor for factor in expected]
    )


def test_a_subclass_of_a_torch_scheduler_works(fit):
    trace = fit(
        "scheduler=constant scheduler._target_=forks.OwnStepLR",
        module={"scheduler": forks.OwnStepLR},
    )
    assert learning_rates(trace)[::STEPS_PER_EPOCH] == pytest.approx([3e-3, 3e-4, 3e-5])


@pytest.mark.slow
def test_callbacks_a_scheduler_and_a_custom_metric_work_together_on_two_ranks(tmp_path):
    settings = [
        "callbacks=[default,model_checkpoint,lr_monitor,lr_find]",
        "callbacks.lr_find.num_training_steps=20",
        "scheduler=plateau",
        "metrics.longest._target_=forks.LongestSentence",
        "model.embedder.word_size=200",
        "trainer.max_epochs=2",
    ]
    result = finish(start(*TINY, *settings, "trainer.devices=2", "hydra.run.dir=run", cwd=tmp_path))
    assert result.code == 0, result.err
    found = OmegaConf.load(tmp_path / "run/config.yaml").optimizer.lr
    assert found != 0.003 and logged(tmp_path, "lr-AdamW") == [found] * 2
    assert metrics(tmp_path / "run")["val/longest"] == max(len(s.tokens) for s in sample("val"))
    (best,) = (tmp_path / "run/checkpoints").glob("epoch=*")
    accuracy = padless.evaluate(best, sample("val"))["accuracy"]
    assert accuracy in map(pytest.approx, logged(tmp_path, "val/accuracy"))
