"""Running one job: in this process, or in one new process a device.

Lightning's own launcher starts the whole command again for each further rank, and under
`--multirun` that is the whole sweep. Here each rank gets one resolved job and knows nothing of
Hydra's launchers, so sweeps and DDP combine.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from padless.allocator import import_for_good
from padless.cores import threads_per_rank
from padless.errors import PadlessError, Stopped
from padless.runs import Job
from padless.training.devices import choose_devices, cluster_rank

STOPPED = (128 + signal.SIGINT, 128 + signal.SIGTERM)


def launch(job: Job) -> dict[str, float]:
    """Train, keep the run's record, and return its metrics."""
    if cluster_rank():  # the folder belongs to rank 0
        _train_here(job)
        return {}
    run = job.run
    with run.locked():
        if not job.resume:
            run.refuse_if_used()
            run.begin(job.config, job.overrides)
        try:
            ranks = choose_devices(job.config["trainer"]).count
            if ranks == 1 or cluster_rank() is not None:
                _train_here(job)
            else:
                _train_in_ranks(job, ranks)
        except BaseException as error:
            stopped = isinstance(error, Stopped | KeyboardInterrupt)
            with suppress(PadlessError):  # a full disk mustn't hide the first error
                run.end(*(["stopped"] if stopped else ["failed", str(error) or repr(error)]))
            raise
    return run.metrics()


def _train_here(job: Job) -> None:
    import_for_good("lightning")  # only now, as it takes seconds
    from padless.training.fit import fit

    fit(job, cluster_rank() or 0)


def _train_in_ranks(job: Job, count: int) -> None:
    environment = {
        **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(_free_port()),
        "NODE_RANK": "0",
        "WORLD_SIZE": str(count),
        "OMP_NUM_THREADS": str(threads_per_rank(count)),
    }
    ranks: list[subprocess.Popen] = []

    def pass_on(number: int, frame: Any) -> None:
        for rank in ranks:
            rank.send_signal(number)

    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "job.json").write_text(json.dumps(asdict(job)))
        for number in map(str, range(count)):
            rank = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.rank", str(scratch)],
                env={**environment, "RANK": number, "LOCAL_RANK": number},
                stdin=subprocess.PIPE,  # the rank ends itself when this closes
                start_new_session=True,  # a group of its own, with its loader workers
            )
            cleanup.callback(_kill, rank)
            ranks.append(rank)
        for kind in (signal.SIGINT, signal.SIGTERM):
            cleanup.callback(signal.signal, kind, signal.signal(kind, pass_on))
        _wait(ranks, scratch)


def _wait(ranks: list[subprocess.Popen], scratch: Path) -> None:
    """Return when all have finished; raise as soon as one has not."""
    while not any(codes := [rank.poll() for rank in ranks]):
        if None not in codes:
            return
        time.sleep(0.05)

    for number, code in enumerate(codes):
        if code and (code in STOPPED or 128 - code in STOPPED):
            raise Stopped(-code if code < 0 else code - 128)
        if code and code < 0:
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            raise PadlessError(f"rank {number} was killed by {signal.Signals(-code).name}{hint}")
    # The others then fail too, having lost a peer, so the cause is in the earliest report.
    if reports := sorted(scratch.glob("*.error")):
        raise PadlessError(reports[0].read_text())
    number, code = next((number, code) for number, code in enumerate(codes) if code)
    raise PadlessError(f"rank {number} ended with exit status {code}")


def _kill(rank: subprocess.Popen) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(rank.pid, signal.SIGKILL)
    rank.communicate()


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
