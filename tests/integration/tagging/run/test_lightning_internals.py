"""Tests of what `shell/lightning_internals.py` assumes about Lightning's training loop.

A failure here usually means that Lightning has changed.
"""

import logging

import lightning as L
import pytest
import torch
from helpers import logged, stock_trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from taggers import sample_data, tiny_module

from padless.shell import lightning_internals
from padless.training.step_hooks import is_logging_step


def fit(folder, callbacks, epochs=2, **fit_options):
    """Fit a tiny module with these callbacks, and return the Trainer."""
    data = sample_data(max_sentences=120)  # 3 steps per epoch
    trainer = stock_trainer(
        folder, max_epochs=epochs, callbacks=callbacks, enable_checkpointing=False
    )
    trainer.fit(tiny_module(data), data, **fit_options)
    return trainer


class RecordPositions(L.Callback):
    """Records `resume_position` in each hook of the training loop."""

    def __init__(self):
        self.seen = []

    def on_train_epoch_start(self, trainer, module):
        self.seen.append(("epoch", lightning_internals.resume_position(trainer)))

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen.append(
            ((trainer.current_epoch, index), lightning_internals.resume_position(trainer))
        )

    def on_train_batch_end(self, trainer, module, *_):
        self.seen.append(("done", lightning_internals.resume_position(trainer)))

    def on_train_epoch_end(self, trainer, module):
        self.seen.append(("end", lightning_internals.resume_position(trainer)))


def test_resume_position_is_correct_in_each_hook(tmp_path):
    hooks = RecordPositions()
    fit(tmp_path, hooks)
    assert hooks.seen[8:] == [  # The first 8 entries belong to the first epoch.
        ("epoch", (1, 0)),
        *[((1, 0), (1, 0)), ("done", (1, 1))],
        *[((1, 1), (1, 1)), ("done", (1, 2))],
        *[((1, 2), (1, 2)), ("done", (2, 0))],
        ("end", (2, 0)),
    ]


@pytest.mark.filterwarnings("ignore:You're resuming")
@pytest.mark.parametrize("position", [(0, 2), (1, 0), (1, 1)])
def test_set_resume_position_makes_a_checkpoint_resume_at_that_batch(position, tmp_path):
    fit(tmp_path, []).save_checkpoint(tmp_path / "a.ckpt", weights_only=False)
    stored = torch.load(tmp_path / "a.ckpt", weights_only=True)
    lightning_internals.set_resume_position(stored, *position, 3)
    torch.save(stored, tmp_path / "a.ckpt")
    hooks = RecordPositions()
    fit(tmp_path, hooks, ckpt_path=tmp_path / "a.ckpt")
    steps = [(epoch, batch) for epoch in range(2) for batch in range(3)]
    assert hooks.seen[0][0] == "epoch"
    assert [name for name, _ in hooks.seen if name in steps] == steps[steps.index(position) :]


@pytest.mark.parametrize(("patience", "epochs"), [(1, 2), (3, 4)])
def test_resumed_early_stopping_uses_the_new_patience_and_not_the_saved_one(
    patience, epochs, tmp_path
):
    class RestorePatience(L.Callback):
        def on_load_checkpoint(self, trainer, module, checkpoint):
            lightning_internals.restore_early_stopping(trainer, checkpoint)

    first = fit(tmp_path, EarlyStopping("val/loss", min_delta=99, patience=1), epochs=9)
    first.save_checkpoint(tmp_path / "a.ckpt", weights_only=False)
    callbacks = [RestorePatience(), EarlyStopping("val/loss", min_delta=99, patience=patience)]
    assert fit(tmp_path, callbacks, epochs=9, ckpt_path=tmp_path / "a.ckpt").current_epoch == epochs


def test_drop_swa_function_cleans_both_copies_of_the_swa_scheduler_state(tmp_path):
    swa = L.pytorch.callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=1)
    data = sample_data()
    trainer = stock_trainer(tmp_path, callbacks=[swa], max_epochs=2, limit_train_batches=2)
    trainer.fit(tiny_module(data), data)
    trainer.save_checkpoint(tmp_path / "a.ckpt", weights_only=False)
    saved = torch.load(tmp_path / "a.ckpt", weights_only=True)
    states = [saved["callbacks"][swa.state_key]["scheduler_state"], *saved["lr_schedulers"]]
    for state in states:
        state["anneal_func"] = print  # PyTorch 2.6 stores a function under this key.
    lightning_internals.drop_swa_function(saved)
    assert [("anneal_epochs" in s, "anneal_func" in s) for s in states] == [(True, False)] * 2


def test_hide_lightning_messages_silences_all_of_lightnings_log_records(tmp_path, monkeypatch):
    log_records = []
    monkeypatch.setattr(
        logging.Logger, "callHandlers", lambda _, record: log_records.append(record)
    )
    with lightning_internals.hide_lightning_messages():
        fit(tmp_path, [])
    assert log_records == []
    fit(tmp_path, [])
    assert log_records


def test_is_logging_step_covers_the_steps_at_which_lightning_writes_a_row(tmp_path):
    class RecordLoggingSteps(L.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            if is_logging_step(trainer, index):
                logging_steps.append(trainer.global_step)

    logging_steps, data = [], sample_data(max_sentences=30)  # 12 batches, so 6 updates
    options = {"accumulate_grad_batches": 2, "log_every_n_steps": 2, "logger": CSVLogger(tmp_path)}
    stock_trainer(tmp_path, callbacks=RecordLoggingSteps(), **options).fit(tiny_module(data), data)
    assert logging_steps == [0, 1, 3, 5]
    assert logged(tmp_path, "step") == [1, 3, 5, 5]  # The last row is that of the validation.


def test_a_scheduler_with_frequency_never_is_saved_but_not_stepped(tmp_path, monkeypatch):
    class RebuildOptimizers(L.Callback):
        def on_fit_start(self, trainer, module):
            module.hparams.scheduler |= {"interval": "step", "frequency": lightning_internals.NEVER}
            lightning_internals.rebuild_optimizers(trainer)

        def on_train_start(self, trainer, module):
            monkeypatch.setattr("padless.training.optimizers.step_on_plateau", lambda _: None)

    data, target = sample_data(max_sentences=120), "torch.optim.lr_scheduler.StepLR"
    trainer = stock_trainer(tmp_path, callbacks=RebuildOptimizers(), num_sanity_val_steps=0)
    trainer.fit(tiny_module(data, scheduler={"_target_": target, "step_size": 1}), data)
    (state,) = torch.load(trainer.checkpoint_callback.best_model_path)["lr_schedulers"]
    assert state["last_epoch"] == 0
