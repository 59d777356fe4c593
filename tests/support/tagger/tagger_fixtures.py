"""Fixtures that the tagger's tests share. Each trained run is made once per session."""

import os
from pathlib import Path

import pytest
from helpers import run
from taggers import TINY, sentences_of, write_columns
from tiny_transformers import write_transformer

from padless.tagging.serving import select_predictor


@pytest.fixture(autouse=True)
def _load_as_in_a_new_process(monkeypatch):
    """Let `padless.load` skip building the network, although the tests import its classes."""
    monkeypatch.setattr(select_predictor, "network_classes_are_imported", lambda: False)


def _trained(tmp_path_factory, *overrides):
    """Train a tiny model, and return its run folder."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    result = run("train", *TINY, "optimizer.lr=0.02", *overrides, f"hydra.run.dir={folder}")
    assert result.code == 0, result.err
    return folder


@pytest.fixture(scope="session")
def pos_run(tmp_path_factory):
    """The folder of a run on the sample's part-of-speech tags, with a softmax head."""
    return _trained(tmp_path_factory, "trainer.max_epochs=3")


@pytest.fixture(scope="session")
def ner_run(tmp_path_factory):
    """The folder of a run on the sample's entities, with a CRF head."""
    overrides = "data.tag_column=ner", "model/head=crf", "model.miss_cost=1", "trainer.max_epochs=5"
    return _trained(tmp_path_factory, *overrides)


@pytest.fixture(scope="session")
def character_run(tmp_path_factory):
    """The folder of a run on Chinese text in which each token is one character."""
    path = tmp_path_factory.mktemp("characters") / "train.tsv"
    rows = ["王/B-PER 芳/I-PER 在/O 海/B-LOC 边/I-LOC 。/O", "书/O 店/O 在/O 海/B-LOC 边/I-LOC"]
    write_columns(path, sentences_of(*rows) * 3)
    return _trained(tmp_path_factory, "data=files", f"data.train={path}", f"data.val={path}")


@pytest.fixture(scope="session")
def joint_run(tmp_path_factory):
    """The folder of a run on two tag columns, `upos` and `ner`."""
    overrides = "data.tag_column=[upos,ner]", "model/head=crf", "model.miss_cost=1"
    return _trained(tmp_path_factory, *overrides, "trainer.max_epochs=3")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A Hugging Face folder with a tiny, randomly initialized BERT."""
    return write_transformer(tmp_path_factory.mktemp("hub") / "tiny bert")


@pytest.fixture
def real_data():
    """The folder of real corpora that PADLESS_DATA names. Without one, the test is skipped."""
    if not os.environ.get("PADLESS_DATA"):
        pytest.skip("PADLESS_DATA doesn't name a folder with the real corpora")
    return Path(os.environ["PADLESS_DATA"])
