"""Tests of `padless benchmark`."""

import json
from xml.etree import ElementTree

import pytest
from helpers import refusal, run
from taggers import TINY, sample


def test_every_case_is_timed_and_only_pad_is_inexact(tmp_path):
    result = run("benchmark", *TINY, "seconds=1", "repeats=2", f"output={tmp_path}")
    assert (result.code, result.err) == (0, "")
    saved = json.loads((tmp_path / "benchmark.json").read_text())
    cases = {(case["batching"], case["strategy"]): case for case in saved["ways"]}
    assert len(cases) == 10
    for (_, strategy), case in cases.items():
        assert case["exact"] == (not strategy.startswith("pad"))
        assert (case["padding_share"] == 0) == strategy.endswith("pack")
        assert case["peak_memory_mb"] > 0
        for speed in (case["training"], case["tagging"]):
            assert 0 < speed["min"] <= speed["tokens_per_second"] <= speed["max"]

    lengths = [len(sentence.tokens) for sentence in sample()]
    to_longest = cases["random", "pad to the longest of all"]["padding_share"]
    assert to_longest == pytest.approx(1 - sum(lengths) / (len(lengths) * max(lengths)))
    shares = [cases[batching, "pad"]["padding_share"] for batching in ("bucket", "random")]
    assert shares[0] < shares[1] < to_longest
    assert saved["recommendation"] in result.out and "=pad" not in saved["recommendation"]
    chart = ElementTree.parse(tmp_path / "benchmark.svg").getroot()
    assert "bucket: tuned pack" in chart.itertext()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("seconds=soon", "seconds"), ("trainer.devices=2", "one device"), ("sconds=3", "unknown key")],
)
def test_an_invalid_benchmark_argument_is_rejected(argument, cause):
    assert cause in refusal("benchmark", argument)
