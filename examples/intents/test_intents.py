"""The intents example learns, and its results can be loaded."""

from pathlib import Path

import padless

HERE = Path(__file__).parent


def test_the_example_learns_intents_and_slots_and_both_can_be_loaded(tmp_path):
    overrides = [f"hydra.searchpath=['file://{HERE}']", "experiment=intents"]
    run = padless.train(overrides=overrides, folder=tmp_path)
    assert run.metrics["test/intent_accuracy"] > 0.8 and run.metrics["test/f1"] > 0.6

    from intents import IntentTagger  # Training has put this folder on the path.

    module = IntentTagger.load_from_checkpoint(tmp_path / "checkpoints/best.ckpt").eval()
    sentences = [line.split() for line in (HERE / "sample/test/seq.in").read_text().splitlines()]
    gold = (HERE / "sample/test/label").read_text().split()
    right = [a == b for a, b in zip(module.predict_intents(sentences), gold, strict=True)]
    assert abs(sum(right) / len(right) - run.metrics["test/intent_accuracy"]) < 1e-6
    assert padless.load(tmp_path).tag([["play", "some", "jazz"]])[0].tags == ["O", "O", "B-genre"]
