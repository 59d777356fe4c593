"""Running a function over a stream of items in worker processes, in order and in bounded memory.

`ProcessPoolExecutor` isn't used because its workers share one pipe for their results, so it waits
forever if a worker is killed while it is writing one. Here each worker has a pipe of its own.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import wait
from typing import Any, TypeVar

from padless.errors import PadlessError

Item = TypeVar("Item")
Result = TypeVar("Result")


def can_use_processes(workers: int) -> bool:
    """Return True if `workers` is more than 1, and this process is able to start them."""
    if not hasattr(os, "fork"):  # On Windows, each worker would run the user's script again.
        return False
    # A daemon process, such as a DataLoader worker, isn't allowed to start child processes.
    return workers > 1 and not multiprocessing.current_process().daemon


def map_in_processes(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, computed by at most `workers` processes.

    Only a few items are read ahead. The workers end when the generator ends or is closed. If a
    worker dies, raise a `PadlessError`.
    """
    with closing(_Pool(function)) as pool:
        for item in items:
            # Wait for a free worker, and don't let results pile up behind one slow item.
            while len(pool.running) == workers or (
                len(pool.finished) >= workers and not pool.has_next_result
            ):
                pool.wait_for_a_result()
            pool.submit(item)
            yield from pool.results_in_order()
        while pool.running:
            pool.wait_for_a_result()
            yield from pool.results_in_order()


class _Pool:
    """Worker processes, each of which is started when there is an item for it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._processes: dict[Any, multiprocessing.Process] = {}  # by this end of each one's pipe
        self._num_submitted = self._num_yielded = 0
        self.running: dict[Any, tuple[int, Any]] = {}  # each busy pipe's item number and item
        self.finished: dict[int, tuple[Any, bool, Any]] = {}  # by number: item, success, result

    @property
    def has_next_result(self) -> bool:
        return self._num_yielded in self.finished

    def submit(self, item: Any) -> None:
        idle = (pipe for pipe in self._processes if pipe not in self.running)
        pipe = next(idle, None) or self._start_worker()
        with self._reporting_a_dead_worker(pipe):
            pipe.send(item)
        self.running[pipe] = self._num_submitted, item
        self._num_submitted += 1

    def wait_for_a_result(self) -> None:
        pipe: Any = wait(list(self.running))[0]
        number, item = self.running.pop(pipe)
        with self._reporting_a_dead_worker(pipe):
            self.finished[number] = item, *pipe.recv()

    def results_in_order(self) -> Iterator[Any]:
        """Yield the results that are ready, up to the first that isn't."""
        while self.has_next_result:
            item, succeeded, result = self.finished.pop(self._num_yielded)
            self._num_yielded += 1
            # Repeating a failed call here raises its exception with an ordinary traceback.
            yield result if succeeded else self._function(item)

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
        for pipe, process in self._processes.items():
            process.join()
            pipe.close()

    def _start_worker(self) -> Any:
        pipe, workers_end = multiprocessing.Pipe()
        arguments = self._function, workers_end
        process = multiprocessing.Process(target=_work, args=arguments, daemon=True)
        # The worker inherits this mask, so Ctrl-C reaches only the parent, which then ends it.
        old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
            self._processes[pipe] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
        workers_end.close()  # Now the pipe breaks if the worker dies.
        return pipe

    @contextmanager
    def _reporting_a_dead_worker(self, pipe: Any) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            self._processes[pipe].join(timeout=5)
            code = self._processes[pipe].exitcode or 0
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            message = f"a worker process {cause}. Perhaps the machine ran out of memory"
            raise PadlessError(message) from None


def _work(function: Callable[[Any], Any], pipe: Any) -> None:
    """Run a worker: call `function` on each item from the pipe, and send `(succeeded, result)`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Drop any handler inherited from the parent.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # The pipe breaks if the parent is killed.
        while True:
            item = pipe.recv()
            try:
                answer = True, function(item)
            except Exception:
                answer = False, None
            pipe.send(answer)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
