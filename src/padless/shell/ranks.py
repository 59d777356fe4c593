"""Starting one process (a rank) for each device, with the process manager that torchrun uses.

Lightning's own launcher runs the whole command again for each extra rank, and under `--multirun`
that command is the whole sweep. Here each rank gets one resolved job and doesn't use Hydra's
launchers, so sweeps work together with DDP.

This file needs POSIX signals and process groups, so `run_job` never imports it on Windows.
"""

import json
import logging
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SubprocessContext
from torch.distributed.elastic.utils.distributed import get_free_port

from padless.errors import PadlessError, Stopped
from padless.shell.run_folder import Job
from padless.system import atomic
from padless.system.cores import threads_per_rank
from padless.system.signals import STOP_SIGNALS, handle_stop_signals, handlers_restored

# Kills the remaining ranks at once when one rank fails. Nothing else sends this signal, so those
# ranks can be told apart from the rank that failed.
ABORT_SIGNAL = signal.SIGUSR2


class RankProcesses(SubprocessContext):
    """The processes of one job's ranks."""

    def close(self, *args: Any, **kwargs: Any) -> None:
        """Kill all ranks. SIGTERM would make them try to save, and wait for the failed rank."""
        super().close(ABORT_SIGNAL)

    def send(self, number: int, frame: Any = None) -> None:
        """Send a signal to each rank and its DataLoader workers. Usable as a signal handler."""
        for pid in self.pids().values():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, number)


def run_ranks(module: str, job: Job, count: int) -> None:
    """Run the job in `count` new processes, and raise as soon as one of them fails.

    Each process runs `python -m module`, and that module must call `worker_main`.
    """
    shared_variables = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(get_free_port()),
        "NODE_RANK": "0",
        "WORLD_SIZE": str(count),
        "OMP_NUM_THREADS": str(threads_per_rank(count)),
        "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path),
    }
    if sys.platform == "linux":  # All ranks are on this machine, so use the loopback interface.
        shared_variables["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
    environments = {
        rank: {**shared_variables, "RANK": str(rank), "LOCAL_RANK": str(rank)}
        for rank in range(count)
    }

    with ExitStack() as cleanup:
        # Silence PyTorch's log of failed ranks, because `_root_cause` reports the failure.
        torch_logger = logging.getLogger("torch.distributed.elastic.multiprocessing.api")
        cleanup.callback(torch_logger.setLevel, torch_logger.level)
        torch_logger.setLevel(logging.CRITICAL)

        # The ranks read the job from this folder, and write their exceptions to it.
        temp_folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (temp_folder / "job.json").write_text(json.dumps(asdict(job)), "utf-8")
        commands = dict.fromkeys(range(count), ("-m", module, temp_folder, os.getpid()))
        ranks = RankProcesses(
            "rank", sys.executable, commands, environments, DefaultLogsSpecs(str(temp_folder))
        )
        with handlers_restored():  # `start` installs a SIGHUP handler, which would defeat nohup.
            ranks.start()
        cleanup.callback(ranks.send, signal.SIGKILL)
        with handle_stop_signals(ranks.send):
            result = ranks.wait(period=0.05)
        if result and result.failures:
            exit_codes = {rank: failure.exitcode for rank, failure in result.failures.items()}
            raise _root_cause(exit_codes, temp_folder)


def _root_cause(exit_codes: dict[int, int], temp_folder: Path) -> BaseException:
    """Return the exception that best explains why the ranks have ended.

    An exit code of -N means that signal N killed the rank, and 128 + N that the rank handled it.
    """
    for rank, code in exit_codes.items():
        signal_number = -code if code < 0 else code - 128
        if signal_number in STOP_SIGNALS:
            return Stopped(signal_number)
        if code < 0 and code != -ABORT_SIGNAL:
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            return PadlessError(f"rank {rank} was killed by {signal.Signals(-code).name}{hint}")
    # When one rank fails, the others fail too. `worker_main` names the files so that the original
    # error sorts first.
    if error_files := sorted(temp_folder.glob("*.error")):
        return pickle.loads(error_files[0].read_bytes())
    rank, code = next(iter(exit_codes.items()))
    return PadlessError(f"rank {rank} ended with exit status {code}")


def worker_main(work: Callable[[Job, int], None]) -> None:
    """Call `work(job, rank)` in a process that `run_ranks` has started, and report any error."""
    temp_folder = Path(sys.argv[1])
    launcher_pid = int(sys.argv[2])
    rank = int(os.environ["RANK"])
    threading.Thread(target=_exit_with_launcher, args=[launcher_pid], daemon=True).start()
    try:
        return work(Job(**json.loads((temp_folder / "job.json").read_bytes())), rank)
    except (KeyboardInterrupt, Stopped) as stop:
        status = getattr(stop, "status", 128 + signal.SIGINT)
    except Exception as error:
        status = 1
        is_bug = not isinstance(error, PadlessError)
        report = RuntimeError(f"rank {rank} failed:\n{traceback.format_exc()}") if is_bug else error
        # The file names sort a `PadlessError` first, and then by time. So the error that a rank
        # gets from losing its connection to a failed rank sorts after the error that caused it.
        path = temp_folder / f"{is_bug:d}-{time.time_ns()}-{rank}.error"
        atomic.write_bytes(path, pickle.dumps(report))
    sys.stdout.flush()
    os._exit(status)  # A normal exit could hang while it waits for ranks that have died.


def _exit_with_launcher(launcher_pid: int) -> None:
    """Kill this rank and its DataLoader workers once the launcher has died, even by `kill -9`."""
    while os.getppid() == launcher_pid:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)
