import logging
import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, run, sentences_of, write_columns
from hypothesis import settings
from tiny_transformers import write_transformer

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

# Test processes run side by side, and a thread count is part of what makes runs bit-identical.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["PADLESS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _plain_logger():
    """Commands take the logger over; `caplog` needs it back."""
    log = logging.getLogger("padless")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


STARTED = []


def _note_process(event, arguments):
    if event == "os.fork" or (event == "subprocess.Popen" and arguments[0] == sys.executable):
        STARTED.append(event)


sys.addaudithook(_note_process)


@pytest.fixture(autouse=True)
def _slow_is_marked(request):
    """So that `-m "not slow"` stays quick."""
    STARTED.clear()
    yield
    assert not STARTED or request.node.get_closest_marker("slow"), "it starts a process"


def _trained(tmp_path_factory, *overrides):
    folder = tmp_path_factory.mktemp("trained") / "run"
    result = run("train", *TINY, "optimizer.lr=0.02", *overrides, f"hydra.run.dir={folder}")
    assert result.code == 0, result.err
    return folder


@pytest.fixture(scope="session")
def pos_run(tmp_path_factory):
    return _trained(tmp_path_factory, "trainer.max_epochs=3")


@pytest.fixture(scope="session")
def ner_run(tmp_path_factory):
    overrides = "data.tag_column=ner", "model/head=crf", "model.miss_cost=1", "trainer.max_epochs=5"
    return _trained(tmp_path_factory, *overrides)


@pytest.fixture(scope="session")
def character_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("characters") / "train.tsv"
    rows = ["王/B-PER 芳/I-PER 在/O 海/B-LOC 边/I-LOC 。/O", "书/O 店/O 在/O 海/B-LOC 边/I-LOC"]
    write_columns(path, sentences_of(*rows) * 3)
    return _trained(tmp_path_factory, "data=files", f"data.train={path}", f"data.val={path}")


@pytest.fixture(scope="session")
def joint_run(tmp_path_factory):
    overrides = "data.tag_column=[upos,ner]", "model/head=crf", "model.miss_cost=1"
    return _trained(tmp_path_factory, *overrides, "trainer.max_epochs=3")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return write_transformer(tmp_path_factory.mktemp("hub") / "tiny bert")


@pytest.fixture
def real_data():
    if not os.environ.get("PADLESS_DATA"):
        pytest.skip("PADLESS_DATA doesn't name a folder with the real corpora")
    return Path(os.environ["PADLESS_DATA"])
