import logging
import os
import sys

import pytest
import torch
from hypothesis import settings

pytest_plugins = ["tagger_fixtures"]  # tagger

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
