"""Tests that the methods and classes that a user edits, overrides or replaces really are used."""

import shlex
import shutil
import sys
from pathlib import Path

import forks
import lightning as L
import pytest
import torch
from helpers import (
    ROOT,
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
from spies import DISTURB
from taggers import TINY, sample, sample_data, train, write_columns

import padless
from padless.model.network import Network


def test_training_calls_the_networks_loss(tmp_path, monkeypatch):
    usual_loss = Network.loss

    def seven_per_token(network, batch, *others):
        return 0 * usual_loss(network, batch, *others) + 7 * batch.num_tokens

    monkeypatch.setattr(Network, "loss", seven_per_token)
    train(tmp_path, "trainer.log_every_n_steps=10")
    assert logged(tmp_path, "train/loss") == pytest.approx([7] * 4)


def test_validation_and_tagging_call_the_networks_predict(tmp_path, monkeypatch):
    def always_tag_3(network, batch, logits=None):
        return 0 * batch.rows + 3

    monkeypatch.setattr(Network, "predict", always_tag_3)
    train(tmp_path)
    tagger = padless.load(tmp_path)
    name = tagger.blueprint.vocabulary.tags.names[3]
    assert tagger.tag([["the", "door"]])[0].tags == [name] * 2
    tags = [tag for sentence in sample("val") for tag in sentence.tags]
    assert metrics(tmp_path)["val/accuracy"] == tags.count(name) / len(tags)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_the_loss_of_an_overridden_training_step_is_logged_and_checked_for_nan(
    accumulate, tmp_path
):
    step = "model._target_=forks.ConstantLoss", f"trainer.accumulate_grad_batches={accumulate}"
    result = train(tmp_path / "a", *step, "trainer.log_every_n_steps=5")
    losses = logged(tmp_path / "a", "train/loss")
    assert losses == pytest.approx([2.5] * len(losses), rel=0.1 * (accumulate - 1) + 1e-6)
    assert len(losses) > 3 and "loss 0.0000" not in result.out
    broken = *step, "+model.value=nan", f"hydra.run.dir={tmp_path}/b"
    assert "the loss is not finite (nan)" in refusal("train", *TINY, *broken)


def test_a_train_loss_that_training_step_logs_is_not_overwritten(tmp_path):
    train(tmp_path, "model._target_=forks.LogsOwnLoss", "trainer.log_every_n_steps=17")
    assert logged(tmp_path, "train/loss") == [9, 9]


def test_overriding_configure_callbacks_does_not_change_training(tmp_path):
    class WithOwnCallbacks(padless.TaggingModule):
        def configure_callbacks(self):
            return L.Callback()

    weights = []
    for kind in (WithOwnCallbacks, padless.TaggingModule):
        data = sample_data()
        module = kind.for_data(data, seed=0, encoder={"hidden_size": 8})
        stock_trainer(tmp_path, max_steps=3, enable_checkpointing=False).fit(module, data)
        weights.append(module.state_dict())
    assert_identical(*weights)


@pytest.mark.slow
def test_a_weight_penalty_works_on_two_ranks_in_a_subclass_and_as_a_source_edit(tmp_path):
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "train.py", tmp_path)
    # With an odd number of sentences, one rank's last batch is empty.
    data = write_columns(tmp_path / "train.tsv", sample()[:9])
    common = [*TINY, "data=files", f"data.train={data}", "data.val_fraction=0", "trainer.devices=2"]
    common += ["batching.max_sentences=1"]

    def weights(name, *overrides):
        arguments = *common, *overrides, f"hydra.run.dir={name}"
        result = finish(start(*arguments, cwd=tmp_path, program=["train.py"]))
        assert result.code == 0, result.err
        return checkpoint(tmp_path / name)["state_dict"]

    subclassed = weights("subclassed", "model._target_=forks.WithWeightPenalty")
    source, line = tmp_path / "src/padless/module.py", "        loss = self.loss(batch)\n"
    penalty = "        loss = loss + sum(weight.square().sum() for weight in self.parameters())\n"
    assert line in source.read_text()
    source.write_text(source.read_text().replace(line, line + penalty))
    torch.testing.assert_close(weights("edited"), subclassed, rtol=1e-4, atol=1e-5)


def test_a_custom_encoder_or_head_receives_lists_nested_targets_and_tag_names(tmp_path):
    parts = "model.encoder._target_=forks.FeedForward", "model.head._target_=forks.HeadWithTagNames"
    arguments = (
        "model.encoder.hidden_size=[8,8]",
        "+model.encoder.activation._target_=torch.nn.Tanh",
    )
    train(tmp_path, *parts, *arguments)
    tagger = padless.load(tmp_path, trust_code=True)
    assert [type(layer) for layer in tagger.network.encoder.layers][1::2] == [torch.nn.Tanh] * 2
    assert tagger.network.head.tag_names == tagger.blueprint.vocabulary.tags.names


@pytest.mark.slow
@pytest.mark.parametrize("place", [".", "my conf"])
def test_the_printed_predict_command_works_for_a_custom_head(place, tmp_path):
    (tmp_path / place).mkdir(exist_ok=True)
    (tmp_path / place / "mine.py").write_text(
        "from padless import Softmax\nclass Head(Softmax): ..."
    )
    search = [] if place == "." else ["--config-dir", place]
    result = finish(start(*TINY, *search, "model.head._target_=mine.Head", cwd=tmp_path))
    (printed,) = [line for line in result.out.splitlines() if " predict " in line]
    program = ["-c", f"import os; exit(bool(os.system({printed!r})))"]
    tagged = finish(start(cwd=tmp_path, program=program))
    assert tagged.code == 0 and "arrow\t" in tagged.out, tagged.err
    assert "trust_code=true" in shlex.split(printed)


def test_a_custom_forward_that_the_saved_model_lacks_gets_a_warning(tmp_path):
    assert "holds the network alone" in train(tmp_path, "model._target_=forks.NegatedLogits").err


def test_a_custom_lightning_module_trains_on_tagging_data_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ["train", "model._target_=forks.WordLookup", "trainer.max_epochs=2", DISTURB]
    settings += ["checkpoint_minutes=0", "batching.max_sentences=60"]
    assert run(*settings, "hydra.run.dir=unbroken").code == 0
    assert metrics("unbroken")["val/score"] > 0.5
    monkeypatch.setenv("DISTURB", "9:raise:")
    with pytest.raises(ZeroDivisionError):
        run(*settings, "hydra.run.dir=run")
    monkeypatch.delenv("DISTURB")
    assert run("train", "resume=run").code == 0
    assert_identical(checkpoint("run")["state_dict"], checkpoint("unbroken")["state_dict"])


def test_a_default_training_step_runs_at_most_12_package_files_outside_nn(tmp_path):
    train(
        tmp_path, "+callbacks.files._target_=forks.RecordCalledFiles", "trainer.log_every_n_steps=3"
    )
    source = Path(padless.__file__).parent
    package_files = {
        path.relative_to(source)
        for path in forks.RecordCalledFiles.seen
        if path.is_relative_to(source)
    }
    outside_nn = sorted(str(path) for path in package_files if path.parts[0] != "nn")
    assert "module.py" in outside_nn and len(outside_nn) <= 12, " ".join(outside_nn)
    assert sys.getprofile() is None
