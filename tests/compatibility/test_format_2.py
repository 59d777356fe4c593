"""Never regenerate these fixtures: they stand for what users have stored.

Both have two tag columns, a feature column and a tiny random transformer. `frozen` is a run that
was stopped, and `tuned` is a model.
"""

import json
import shutil
from pathlib import Path

import pytest
from helpers import checkpoint, run

import padless

pytest.importorskip("transformers")
FORMAT_2 = Path(__file__).parents[1] / "fixtures/format_2"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())


@pytest.mark.parametrize("path", ["frozen", "frozen/checkpoints/last.ckpt", "tuned"])
def test_it_tags_as_it_did(path):
    (tagged,) = padless.load(FORMAT_2 / path).tag([EXPECTED["sentence"]])
    assert list(tagged.columns) == list(EXPECTED[path])
    for name, (tags, scores) in EXPECTED[path].items():
        assert tagged.columns[name].tags == tags
        assert tagged.columns[name].scores == pytest.approx(scores, abs=1e-4)


def test_the_stored_run_resumes_to_the_same_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    assert run("train", "resume=frozen").code == 0
    last = checkpoint("frozen")["progress"]["epochs"][-1]
    assert last["val/ner/loss"] == pytest.approx(EXPECTED["final_loss"], rel=1e-2)  # an fp16 cache
