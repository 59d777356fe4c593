"""Running a training job: `fit` runs in this process, or in one new process for each device."""

import os
from contextlib import nullcontext, suppress
from unittest.mock import patch

from padless.errors import ConfigError, PadlessError
from padless.shell.cluster import cluster_rank
from padless.shell.devices import choose_devices
from padless.shell.run_folder import Job
from padless.system.allocator import import_and_freeze_gc, keep_freed_memory
from padless.system.error_context import report_disk_errors
from padless.system.imports import without_transformers
from padless.system.notices import show_notices


def run_job(job: Job, owns_process: bool = True) -> dict[str, float]:
    """Train, record the run's status in its run.json, and return its final metrics.

    With `owns_process=False`, leave the logging and allocator settings unchanged.
    """
    rank = cluster_rank()  # None unless torchrun or srun has started the processes.
    if rank is not None and rank != 0:  # Only rank 0 locks the run folder and records the status.
        _fit_in_this_process(job, rank, owns_process)
        return {}
    run = job.run
    with run.locked():
        if not job.resume:
            run.refuse_if_used()
            run.begin(job)
        try:
            num_devices = choose_devices(job.config["trainer"]).count
            if num_devices == 1 or rank is not None:
                _fit_in_this_process(job, 0, owns_process)
            elif not hasattr(os, "killpg"):
                raise ConfigError(
                    f"trainer.devices asks for {num_devices} devices, but on Windows padless "
                    "trains on only one. Set trainer.devices=1, or use WSL"
                )
            else:
                from padless.shell.ranks import run_ranks

                run_ranks(__name__, job, num_devices)
        except BaseException as error:
            with suppress(PadlessError):  # A failure to write run.json mustn't hide `error`.
                if isinstance(error, SystemExit | KeyboardInterrupt):
                    run.end("stopped")
                else:
                    run.end("failed", str(error) or repr(error))
            raise
    return run.metrics()


def _fit_in_this_process(job: Job, rank: int, owns_process: bool = True) -> None:
    if owns_process:
        show_notices(rank == 0)
        keep_freed_memory()
        # A user's own model may use torchmetrics' BERTScore, which needs the real transformers.
        with nullcontext() if job.task == "own" else without_transformers():
            import_and_freeze_gc("lightning")
    from padless.fit import fit  # Imported late, because importing Lightning takes seconds.

    # `seed_everything` sets environment variables, which `patch.dict` restores afterwards.
    with report_disk_errors(), patch.dict(os.environ):
        fit(job)


if __name__ == "__main__":  # `run_ranks` runs this module as the main program of each rank.
    import_and_freeze_gc("torch")
    from padless.shell.ranks import worker_main

    worker_main(_fit_in_this_process)
