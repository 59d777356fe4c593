"""Quick end-to-end tests of fit.py, which between them run every hook of the module and the data.

Run these after you edit module.py, datamodule.py or a file in model/.
"""

import shutil

import pytest
import torch
from helpers import assert_identical, checkpoint, metrics, run, stock_trainer
from taggers import best_weights, sample, sample_data, tiny_module, train

import padless


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    """The folder of a run that has trained for two epochs, with validation, and been tested."""
    folder = tmp_path_factory.mktemp("fit") / "run"
    train(folder, "optimizer.lr=0.03", "trainer.max_epochs=2")
    return folder


def test_a_run_learns_and_is_scored_on_the_val_and_test_splits(run_folder):
    """For comparison, always predicting the most common tag gives an accuracy of about 1/6."""
    scores = metrics(run_folder)
    assert scores["val/accuracy"] > 0.5
    assert scores["test/accuracy"] > 0.5


def test_the_saved_model_loads_and_tags_a_sentence(run_folder):
    (tagged,) = padless.load(run_folder).tag([["the", "door"]])
    assert tagged.tags == ["DET", "NOUN"]


def test_trainer_predict_tags_the_test_split_in_order(run_folder, tmp_path):
    module = padless.TaggingModule.load_from_checkpoint(run_folder / "checkpoints/last.ckpt")
    batches = stock_trainer(tmp_path).predict(module, sample_data())
    predictions = [prediction for batch in batches for prediction in batch]
    for prediction, sentence in zip(predictions, sample("test"), strict=True):
        assert prediction.tokens == sentence.tokens
        assert len(prediction.tags) == len(sentence.tokens)


def test_a_finished_run_resumes_for_another_epoch(run_folder, tmp_path):
    folder = shutil.copytree(run_folder, tmp_path / "run")
    result = run("train", f"resume={folder}", "trainer.max_epochs=3")
    assert result.code == 0, result.err
    assert "resuming after 2 epochs" in result.err
    assert checkpoint(folder)["global_step"] > checkpoint(run_folder)["global_step"]


def test_an_ordinary_trainer_gives_the_same_weights_as_the_train_command(tmp_path):
    train(tmp_path / "run", "trainer.max_epochs=2")
    data = sample_data()
    module = tiny_module(data)
    stock_trainer(tmp_path, max_epochs=2, gradient_clip_val=5.0).fit(module, data)
    assert_identical(module.state_dict(), checkpoint(tmp_path / "run")["state_dict"])


def test_the_same_seed_gives_the_same_weights(tmp_path):
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        train(tmp_path / name, f"seed={seed}", "trainer.max_steps=5")
    assert_identical(best_weights(tmp_path / "a"), best_weights(tmp_path / "b"))
    weights = [best_weights(tmp_path / name)["head.linear.weight"] for name in "ac"]
    assert not torch.equal(*weights)
