"""Tests of resuming a run whose callbacks or scheduler have state of their own."""

import pytest
from helpers import assert_identical, checkpoint, refusal, run, stock_trainer
from lightning.pytorch import callbacks
from spies import DISTURB, TRACE, Trace
from taggers import best_weights, sample_data, tiny_module, train

import padless

STEPS_PER_EPOCH = 6
SIX_STEPS_PER_EPOCH = "batching.max_sentences=60"  # The sample has 360 training sentences.
pytestmark = pytest.mark.filterwarnings("ignore:SWA is currently only supported every epoch")


@pytest.mark.parametrize("step", [9, 13, 20])  # in mid-epoch, at an epoch's start, and later
@pytest.mark.parametrize(
    "overrides",
    [
        "scheduler=onecycle",
        "scheduler=plateau +scheduler.threshold=0.9 scheduler.patience=0 trainer.max_steps=99",
        "scheduler=plateau +scheduler.threshold=0.9 trainer.val_check_interval=2",
        "callbacks=swa callbacks.swa.swa_epoch_start=3 callbacks.swa.annealing_epochs=3 keep=last",
        "callbacks=lr_find callbacks.lr_find.num_training_steps=20",
        "+callbacks.halve._target_=spies.HalveLearningRate optimizer.groups.head.lr=0.01",
        "trainer.overfit_batches=5",
    ],
)
def test_a_run_with_a_stateful_scheduler_or_callback_resumes_exactly(
    overrides, step, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    settings = [
        *overrides.split(),
        SIX_STEPS_PER_EPOCH,
        DISTURB,
        TRACE,
        "trainer.max_epochs=5",
        "checkpoint_minutes=0",
    ]
    train("unbroken", *settings)
    rates = Trace.latest.rates
    monkeypatch.setenv("DISTURB", f"{step}:raise:")
    with pytest.raises(ZeroDivisionError):
        train("run", *settings)
    monkeypatch.delenv("DISTURB")
    assert run("train", "resume=run").code == 0
    assert Trace.latest.rates == rates[step - 1 :] and rates[step] != rates[-1]
    assert_identical(checkpoint("run")["state_dict"], checkpoint("unbroken")["state_dict"])
    assert_identical(best_weights("run"), best_weights("unbroken"))


@pytest.mark.parametrize("scheduler", ["onecycle", {"_target_": "plateau", "threshold": 0.9}])
def test_a_torch_scheduler_resumes_exactly_under_an_ordinary_trainer(scheduler, tmp_path):
    def fit(name, **fit_options):
        data, trace = sample_data(max_sentences=60), Trace()
        saver = callbacks.ModelCheckpoint(tmp_path / "saved", name, save_top_k=-1)
        module = tiny_module(data, scheduler=scheduler)
        stock_trainer(tmp_path, max_epochs=5, callbacks=[trace, saver]).fit(
            module, data, **fit_options
        )
        return trace.rates, module.state_dict()

    rates, weights = fit("{epoch}")
    with pytest.warns(match="not empty"):
        resumed_rates, resumed_weights = fit("again", ckpt_path=tmp_path / "saved/epoch=1.ckpt")
    assert resumed_rates == rates[2 * STEPS_PER_EPOCH :] and rates[2 * STEPS_PER_EPOCH] != rates[-1]
    assert_identical(resumed_weights, weights)


@pytest.mark.parametrize(
    ("scheduler", "override", "reason"),
    [
        ("onecycle", "trainer.max_epochs=2", "steps depends on it"),
        ("plateau", "optimizer.lr=0.1", "scheduler's saved state"),
        ("plateau", "scheduler.factor=0.1", "scheduler's saved state"),
        ("linear", "scheduler=plateau", "scheduler's saved state"),
        ("linear", "optimizer.groups.head.lr=0.1", "optimizer's saved state"),
    ],
)
def test_an_override_that_the_saved_state_would_undo_is_rejected(
    scheduler, override, reason, tmp_path
):
    train(tmp_path, SIX_STEPS_PER_EPOCH, f"scheduler={scheduler}")
    assert reason in refusal("train", f"resume={tmp_path}", override)


def test_a_run_with_a_nested_cosine_scheduler_or_swa_cannot_be_extended(tmp_path):
    inner = "+scheduler.schedulers=[{_target_:torch.optim.lr_scheduler.CosineAnnealingLR}]"
    chained = "scheduler=constant", "scheduler._target_=torch.optim.lr_scheduler.ChainedScheduler"
    for name, overrides in {"a": [*chained, inner], "b": ["callbacks=swa"]}.items():
        train(tmp_path / name, SIX_STEPS_PER_EPOCH, *overrides)
        assert "depends on it" in refusal(
            "train", f"resume={tmp_path / name}", "trainer.max_epochs=2"
        )


def test_callback_state_that_is_unsafe_to_load_is_named_in_the_error(tmp_path):
    train(tmp_path, SIX_STEPS_PER_EPOCH, "+callbacks.x._target_=forks.UnsafeState")
    assert "holds a fractions.Fraction" in refusal("train", f"resume={tmp_path}")
    module = padless.TaggingModule.load_from_checkpoint(
        tmp_path / "checkpoints/last.ckpt", weights_only=False
    )
    assert_identical(module.network.state_dict(), best_weights(tmp_path))
