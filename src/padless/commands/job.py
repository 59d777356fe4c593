"""Running one job: `fit` in this process, or in one new process a device."""

import os
from contextlib import nullcontext, suppress
from unittest.mock import patch

from padless.errors import PadlessError
from padless.shell.cluster import cluster_rank
from padless.shell.devices import choose_devices
from padless.shell.run_folder import Job
from padless.system.allocator import import_and_freeze_gc, keep_freed_memory
from padless.system.error_context import report_disk_errors
from padless.system.imports import without_transformers
from padless.system.notices import show_notices


def run_job(job: Job, owns_process: bool = True) -> dict[str, float]:
    """Train, keep the run's record, and return its metrics.

    With `owns_process=False`, leave the logging and allocator settings unchanged.
    """
    if rank := cluster_rank():  # the folder belongs to rank 0
        _fit_here(job, rank, owns_process)
        return {}
    run = job.run
    with run.locked():
        if not job.resume:
            run.refuse_if_used()
            run.begin(job)
        try:
            count = choose_devices(job.config["trainer"]).count
            if count == 1 or rank is not None:
                _fit_here(job, 0, owns_process)
            else:
                from padless.shell.ranks import run_ranks

                run_ranks(__name__, job, count)
        except BaseException as error:
            stopped = isinstance(error, SystemExit | KeyboardInterrupt)
            with suppress(PadlessError):  # a full disk mustn't hide the first error
                run.end(*(["stopped"] if stopped else ["failed", str(error) or repr(error)]))
            raise
    return run.metrics()


def _fit_here(job: Job, rank: int, owns_process: bool = True) -> None:
    if owns_process:
        show_notices(rank == 0)
        keep_freed_memory()
        # A task of your own may well use BERTScore.
        with nullcontext() if job.task == "own" else without_transformers():
            import_and_freeze_gc("lightning")
    from padless.fit import fit  # only now, as it takes seconds

    with report_disk_errors(), patch.dict(os.environ):  # Seeding sets variables.
        fit(job)


if __name__ == "__main__":
    import_and_freeze_gc("torch")
    from padless.shell.ranks import worker_main

    worker_main(_fit_here)
