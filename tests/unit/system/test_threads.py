"""`for_each`, which spreads a list of work items over threads."""

import threading

import pytest

from padless.system.threads import for_each


def test_each_item_is_processed_once_and_the_threads_run_concurrently():
    together, done = threading.Barrier(3, timeout=60), []
    for_each(range(9), lambda item: (together.wait(), done.append(item)), threads=3)
    assert sorted(done) == list(range(9))


def test_an_error_in_a_worker_thread_reaches_the_caller_and_stops_the_work():
    together, failed, done = threading.Barrier(2, timeout=60), [], []

    def work(item):
        done.append(item)
        if threading.current_thread() is not caller:
            failed.append(threading.current_thread())
            together.wait()
            raise KeyError(item)
        together.wait()
        failed[0].join()

    caller = threading.current_thread()
    with pytest.raises(KeyError):
        for_each(range(9), work, threads=2)
    assert sorted(done) == [0, 1]
