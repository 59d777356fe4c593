"""The frames example learns, under each strategy."""

from pathlib import Path

import pytest

import padless

FRAMES = [f"hydra.searchpath=['file://{Path(__file__).parent}']", "experiment=frames"]


def test_the_lstm_is_more_accurate_than_a_single_frame_allows(tmp_path):
    run = padless.train(overrides=FRAMES, folder=tmp_path)
    assert run.metrics["test/accuracy"] > 0.8  # A frame by itself gives about 0.55.


def test_mask_and_pack_agree_and_pad_does_not(tmp_path):
    losses = {}
    for strategy in ("pad", "mask", "pack"):
        overrides = [*FRAMES, f"strategy={strategy}", "trainer.max_epochs=1"]
        run = padless.train(overrides=overrides, folder=tmp_path / strategy)
        losses[strategy] = run.metrics["val/loss"]
    assert losses["mask"] == pytest.approx(losses["pack"], rel=1e-4)
    assert losses["pad"] != pytest.approx(losses["pack"], rel=1e-4)
