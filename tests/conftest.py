"""Settings and checks that apply to every test."""

import logging
import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

UNIT = Path(__file__).with_name("unit")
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
    """Reset the logger, because commands replace its handlers and `caplog` would see nothing."""
    log = logging.getLogger("padless")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


PROCESS_STARTS = []


def _record_process_start(event, arguments):
    if event == "os.fork" or (event == "subprocess.Popen" and arguments[0] == sys.executable):
        PROCESS_STARTS.append(event)


sys.addaudithook(_record_process_start)


@pytest.fixture(autouse=True)
def _tests_that_start_processes_are_marked_slow(request):
    PROCESS_STARTS.clear()
    yield
    if PROCESS_STARTS:
        assert request.node.get_closest_marker("slow"), "this test starts a process: mark it slow"
        assert not request.path.is_relative_to(UNIT), "move this test to tests/integration"


@pytest.fixture(autouse=True)
def _unit_tests_do_not_train(request, monkeypatch):
    def fail(*args, **kwargs):
        pytest.fail("this test trains a model: move it to tests/integration")

    if request.path.is_relative_to(UNIT):
        monkeypatch.setattr("lightning.Trainer.fit", fail)
