"""One rank of a job on several devices. `launch` starts it, and reports what it leaves behind."""

import json
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from padless import atomic
from padless.allocator import import_for_good
from padless.errors import PadlessError, Stopped
from padless.runs import Job


def main(scratch: Path, rank: int) -> int:
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    try:
        import_for_good("lightning")
        from padless.training.fit import fit

        fit(Job(**json.loads((scratch / "job.json").read_text())), rank)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Stopped as stop:
        return stop.status
    except Exception as error:
        is_ours = isinstance(error, PadlessError)
        report = str(error) if is_ours else f"rank {rank} failed:\n{traceback.format_exc()}"
        # A lost peer is the effect of another rank's failure, so it must sort after the cause.
        atomic.write_text(scratch / f"{not is_ours:d}-{time.time_ns()}-{rank}.error", report)
        return 1
    return 0


def _end_with_launcher() -> None:
    """Standard input closes when the launcher dies, even by `kill -9`."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    status = main(Path(sys.argv[1]), int(os.environ["RANK"]))
    sys.stdout.flush()
    if status:
        os._exit(status)  # an orderly exit could wait for peers that are gone
