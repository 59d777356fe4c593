"""One new process a device, started and watched by the code behind torchrun.

Lightning's own launcher starts the whole command again for each further rank, and under
`--multirun` that is the whole sweep. Here each rank gets one resolved job and knows nothing of
Hydra's launchers, so sweeps and DDP combine.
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
from padless.system.signals import STOPS, handle_stop_signals, handlers_restored

DISMISSAL = signal.SIGUSR2  # ends the other ranks at once, and can't be taken for the cause


class RankProcesses(SubprocessContext):
    def close(self, *args: Any, **kwargs: Any) -> None:
        """SIGTERM would ask for a checkpoint, which needs the rank that has failed."""
        super().close(DISMISSAL)

    def send(self, number: int, frame: Any = None) -> None:
        """Signal each rank and its loader workers."""
        for pid in self.pids().values():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, number)


def run_ranks(module: str, job: Job, count: int) -> None:
    """Run `python -m module`, which must call `worker_main`. Raise as soon as one rank fails."""
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(get_free_port()),
        "NODE_RANK": "0",
        "WORLD_SIZE": str(count),
        "OMP_NUM_THREADS": str(threads_per_rank(count)),
        "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path),
    }
    if sys.platform == "linux":
        shared["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
    environments = {n: {**shared, "RANK": str(n), "LOCAL_RANK": str(n)} for n in range(count)}

    with ExitStack() as cleanup:
        news = logging.getLogger("torch.distributed.elastic.multiprocessing.api")
        cleanup.callback(news.setLevel, news.level)
        news.setLevel(logging.CRITICAL)  # `_cause` tells it in one message

        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "job.json").write_text(json.dumps(asdict(job)))
        commands = dict.fromkeys(range(count), ("-m", module, scratch, os.getpid()))
        ranks = RankProcesses(
            "rank", sys.executable, commands, environments, DefaultLogsSpecs(str(scratch))
        )
        with handlers_restored():  # its own would undo nohup
            ranks.start()
        cleanup.callback(ranks.send, signal.SIGKILL)
        with handle_stop_signals(ranks.send):
            result = ranks.wait(period=0.05)
        if result and result.failures:
            raise _cause({n: failure.exitcode for n, failure in result.failures.items()}, scratch)


def _cause(codes: dict[int, int], scratch: Path) -> BaseException:
    for number, code in codes.items():
        if code - 128 in STOPS or -code in STOPS:
            return Stopped(-code if code < 0 else code - 128)
        if code < 0 and code != -DISMISSAL:
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            return PadlessError(f"rank {number} was killed by {signal.Signals(-code).name}{hint}")
    # The others then fail too, having lost a peer, so the cause is in the earliest report.
    if reports := sorted(scratch.glob("*.error")):
        return pickle.loads(reports[0].read_bytes())
    number, code = next(iter(codes.items()))
    return PadlessError(f"rank {number} ended with exit status {code}")


def worker_main(work: Callable[[Job, int], None]) -> None:
    """The main program of a process that `run_ranks` has started."""
    scratch, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    threading.Thread(target=_end_with, args=[int(sys.argv[2])], daemon=True).start()
    try:
        return work(Job(**json.loads((scratch / "job.json").read_text())), rank)
    except (KeyboardInterrupt, Stopped) as stop:
        status = getattr(stop, "status", 128 + signal.SIGINT)
    except Exception as error:
        is_bug, status = not isinstance(error, PadlessError), 1
        report = RuntimeError(f"rank {rank} failed:\n{traceback.format_exc()}") if is_bug else error
        # A lost peer is the effect of another rank's failure, so it must sort after the cause.
        path = scratch / f"{is_bug:d}-{time.time_ns()}-{rank}.error"
        atomic.write_bytes(path, pickle.dumps(report))
    sys.stdout.flush()
    os._exit(status)  # an orderly exit could wait for peers that are gone


def _end_with(launcher: int) -> None:
    """Even `kill -9` on the launcher must leave no rank behind."""
    while os.getppid() == launcher:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)
