"""Tests that `padless train` rejects an invalid config with one message that names the cause."""

import pytest
from helpers import refusal, run
from taggers import TINY, sample, train, write_columns


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("sead=1", "unknown key sead. Did you mean seed?"),
        ("model.hidden_size=3", "model.encoder.hidden_size"),
        ("lr=0.01", "Did you mean optimizer.lr?"),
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
        ("metrics.x._target_=torchmetrics.classification.MulticlassAUROC", "tag ids"),
        ("scheduler=plateau scheduler.monitor=val/score", "scheduler.mode=max"),
        ("callbacks=model_checkpoint callbacks.model_checkpoint.monitor=val/f1", "mode=max"),
        ("scheduler=onecycle +scheduler.total_steps=3", "the run's number of steps, 34"),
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
def test_an_invalid_override_gets_one_message_that_names_the_cause(
    overrides, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal("train", *TINY, *overrides.split())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("+model._target_=no.Such", "there is no no to import"),
        ("+model.label_smoothing=0.1", "unknown key model.label_smoothing"),
        ("+model.lr=0.1", "unknown key model.lr"),
        ("+data.shuffle=true", "unknown key data.shuffle"),
        ("+note=first", "note would have no effect"),
        ("data._target_=lightning.LightningDataModule", "needs TaggingData"),
        ("model._target_=forks.WordLookup optimizer.lr=0.1", "optimizer.lr would have no effect"),
        ("model._target_=forks.Widened", "Widened changes `network`"),
        ("monitor.metric=val/loss", "monitor.mode=min"),
        ("monitor.metric=val/f1", "but validation logs val/loss, val/accuracy"),
        (
            "metrics.x={_target_:forks.LongestSentence,tag_column:ner}",
            "metrics.x.tag_column must be",
        ),
    ],
)
def test_a_setting_that_would_be_ignored_is_rejected(overrides, cause, tmp_path):
    short = "trainer.max_steps=1", f"hydra.run.dir={tmp_path}"
    assert cause in refusal("train", *overrides.split(), *short)


def test_an_added_key_is_accepted_if_another_key_interpolates_it(tmp_path):
    write_columns(tmp_path / "a.tsv", sample("val"))
    settings = "data=files", f"+data.root={tmp_path}", "data.train=${data.root}/a.tsv"
    train(tmp_path / "run", *settings)
    assert run("train", f"resume={tmp_path}/run", "data=files", "trainer.max_epochs=2").code == 0


def test_a_logger_that_is_not_installed_is_named_by_its_config_key(tmp_path, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.loggers.wandb._WANDB_AVAILABLE", False)
    assert "logger.wandb" in refusal("train", "logger=wandb", f"hydra.run.dir={tmp_path}")
