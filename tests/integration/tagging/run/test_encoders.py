"""Training, saving and timing the tagger with encoders other than the LSTM."""

import json

import pytest
import torch
from helpers import metrics, refusal, run
from taggers import TINY, best_weights, sample, train
from torch import nn

import padless

RANDOM_STEPS = "batching=random", "optimizer=sgd", "trainer.max_steps=4"


@pytest.mark.parametrize("encoder", ["gru", "cnn", "attention"])
def test_mask_and_pack_train_alike_and_report_the_padding_that_they_computed(tmp_path, encoder):
    for strategy in ("pack", "mask", "pad"):
        options = f"model/encoder={encoder}", "model.encoder.dropout=0", f"strategy={strategy}"
        train(tmp_path / strategy, *options, *RANDOM_STEPS)
    pack, mask, pad = (best_weights(tmp_path / name) for name in ("pack", "mask", "pad"))
    torch.testing.assert_close(mask, pack)
    pad_is_exact = all(torch.allclose(pad[name], pack[name], atol=1e-6) for name in pack)
    assert pad_is_exact == (encoder == "cnn")
    shares = [metrics(tmp_path / name)["train/padding_share"] for name in ("pack", "mask", "pad")]
    assert shares[0] == 0 and shares[1] == shares[2] > 0.2


@pytest.mark.parametrize("recipe", ["ewt_cnn", "ewt_attention"])
def test_a_recipe_learns_and_its_saved_model_gives_the_same_score(tmp_path, recipe):
    train(
        tmp_path, f"experiment={recipe}", "data=sample", "trainer.max_epochs=2", "optimizer.lr=0.02"
    )
    accuracy = padless.evaluate(tmp_path, sample("test"))["accuracy"]
    assert accuracy == pytest.approx(metrics(tmp_path)["test/accuracy"]) and accuracy > 0.5
    assert len(padless.load(tmp_path).tag([["word"] * 3000])[0].tags) == 3000  # There is no limit.


def test_a_width_that_the_heads_do_not_divide_is_refused(tmp_path):
    options = "model/encoder=attention", "model.encoder.num_heads=3", f"hydra.run.dir={tmp_path}"
    assert "multiple of model.encoder.num_heads" in refusal("train", *TINY, *options)


@pytest.mark.parametrize("override", ["model.encoder=cnn", "model.head=crf"])
def test_a_dot_in_place_of_a_groups_slash_is_refused(tmp_path, override):
    message = refusal("train", override, f"hydra.run.dir={tmp_path}")
    assert f"Did you mean {override.replace('.', '/')}" in message


class OwnEncoder(nn.Linear):
    def __init__(self, input_size, hidden_size, num_layers, dropout, pads):
        super().__init__(input_size, hidden_size)
        self.output_size, self.pads = hidden_size, pads

    def forward(self, words, rows, plan):
        if self.pads:
            return plan.unpad(super().forward(plan.pad(words[rows])[0]))
        return super().forward(words[rows])


@pytest.mark.parametrize(("strategy", "pads"), [("pack", True), ("pad", False)])
def test_the_padding_share_follows_the_encoder_and_not_the_strategy(tmp_path, strategy, pads):
    options = f"model.encoder._target_={__name__}.OwnEncoder", f"+model.encoder.pads={pads}"
    options += *TINY, f"strategy={strategy}"
    result = run("train", *options, *RANDOM_STEPS, f"hydra.run.dir={tmp_path}")
    assert (metrics(tmp_path)["train/padding_share"] > 0.2) == pads
    assert result.err.count("strategy= has no effect") == (not pads)
    assert ("This wasn't measured" in (tmp_path / "report.html").read_text()) == (not pads)

    run("benchmark", *options, "seconds=1", "repeats=1", f"output={tmp_path}")
    cases = json.loads((tmp_path / "benchmark.json").read_text())["ways"]
    assert {case["padding_share"] > 0 for case in cases} == {pads}


def test_the_benchmark_finds_that_attention_is_inexact_under_pad(tmp_path):
    options = "model/encoder=attention", "seconds=1", "repeats=1", f"output={tmp_path}"
    assert run("benchmark", *TINY, *options).code == 0
    for case in json.loads((tmp_path / "benchmark.json").read_text())["ways"]:
        assert case["exact"] == (not case["strategy"].startswith("pad"))
