"""Mapping a function over a stream of items in worker processes."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import closing
from itertools import count

import pytest

from padless import PadlessError
from padless.system.processes import map_in_processes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def slow_at_first(number):
    time.sleep(0.2 if number == 0 else 0)
    return number, os.getpid()


def test_results_keep_their_order_and_come_from_the_workers():
    numbers, pids = zip(*map_in_processes(slow_at_first, range(30), workers=3), strict=True)
    assert numbers == tuple(range(30)) and len(set(pids)) in (2, 3) and os.getpid() not in pids


def test_only_a_few_items_are_read_ahead_of_a_slow_one():
    numbers = count()
    with closing(map_in_processes(slow_at_first, numbers, workers=3)) as results:
        assert next(results)[0] == 0 and next(numbers) <= 8


def test_an_exception_keeps_its_type_and_comes_after_the_earlier_results():
    results = map_in_processes(int, ["1", "2", "three", "4"], workers=2)
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(ValueError, match="three"):
        next(results)


def die_while_answering(size):
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGKILL]).start()
    return bytes(size)


def test_a_worker_that_is_killed_in_the_middle_of_its_answer_gives_an_error():
    def sizes():
        yield 10_000_000  # more than a pipe holds
        time.sleep(0.3)  # Nothing reads the pipe meanwhile.

    with pytest.raises(PadlessError, match="killed by signal 9"):
        list(map_in_processes(die_while_answering, sizes(), workers=2))
