"""All uses of Lightning's private attributes and training loops, and most of its other internals.

When you upgrade Lightning, look here first. The tests fail if Lightning changes what this file
relies on. Other files still depend on the order of Lightning's hooks, on `trainer.state` and
`trainer.callbacks`, and on checkpoint entries such as "hyper_parameters" and "callbacks".
"""

import logging
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import lightning as L

# The rest of the package imports these three helpers from here, in case Lightning moves them.
from lightning.fabric.utilities.exceptions import (
    MisconfigurationException as MisconfigurationException,
)
from lightning.fabric.utilities.seed import pl_worker_init_function as pl_worker_init_function
from lightning.pytorch.utilities.model_helpers import is_overridden as is_overridden

from padless.system.notices import log

# With this `frequency`, Lightning saves a scheduler's state but never steps the scheduler.
NEVER = sys.maxsize

# The loggers of Lightning's start-up messages and tips, such as "GPU available: False".
BANNER_LOGGERS = (
    "lightning.fabric",
    "lightning.pytorch.accelerators",
    "lightning.pytorch.strategies",
    "lightning.pytorch.trainer",
    "lightning.pytorch.utilities",
)
# Lightning's warnings that don't apply to a padless run, each with the reason.
NEEDLESS_ADVICE = (
    "does not have many workers",  # Collating a batch is too fast to need workers.
    "your dataloader is not resumable",  # The run starts its loader at the saved batch.
    "is smaller than the logging interval",  # `Progress` also logs at the end of each epoch.
    "SWA is currently only supported every epoch",  # This is about the scheduler that SWA replaces.
    "exists and is not empty",  # ModelCheckpoint shares its folder with the run's own checkpoint.
    "GPU available but not used",  # The user chose the CPU, or Apple's GPU needs trainer=mps.
    "`srun` command is available",  # Without srun, the run starts its own ranks.
)


def resume_position(trainer: L.Trainer) -> tuple[int, int]:
    """Return the `(epoch, batch)` at which a checkpoint that is saved now would resume."""
    epochs = trainer.fit_loop.epoch_progress.state_dict()["current"]
    batches = trainer.fit_loop.epoch_loop.batch_progress.state_dict()["current"]["processed"]
    if epochs["started"] <= epochs["processed"]:  # Training is between two epochs.
        return epochs["processed"], 0
    if batches >= trainer.num_training_batches:  # The epoch's last batch is done.
        return epochs["processed"] + 1, 0
    return epochs["processed"], batches


def set_resume_position(
    checkpoint: dict[str, Any], epoch: int, batch: int, epoch_length: float
) -> None:
    """Rewrite a checkpoint's progress counters, so that Lightning resumes `epoch` at `batch`.

    The counters that Lightning writes depend on which hook saves the checkpoint, and with some
    of those values a resumed run would skip an epoch.
    """
    checkpoint["epoch"] = epoch
    loop = checkpoint["loops"]["fit_loop"]
    batches = loop["epoch_loop.batch_progress"]
    batches["is_last_batch"] = False
    # Drop the state of a stateful DataLoader, which is one batch ahead of `batch`.
    loop["state_dict"].pop("combined_loader", None)
    if epoch_length < math.inf:
        total_batches = epoch * epoch_length + batch
    else:
        total_batches = batches["total"]["completed"]
    # Each counter is a dict of stages, such as "ready" and "completed". Set them all to one value.
    for counter, value in [
        (loop["epoch_progress"]["total"], epoch),
        (loop["epoch_progress"]["current"], epoch),
        (batches["total"], total_batches),
        (batches["current"], batch),
    ]:
        counter.update(dict.fromkeys(counter, value))
    if batch > 0:  # Mark the epoch as begun, or Lightning would count its batches from 0 again.
        for counter in loop["epoch_progress"].values():
            counter["ready"] += 1


def restore_early_stopping(trainer: L.Trainer, checkpoint: dict[str, Any]) -> None:
    """Make a resumed run use the configured patience, and stop if that patience has run out.

    Lightning would restore the checkpoint's patience, and forget that training had stopped early.
    """
    for stopper in trainer.early_stopping_callbacks:
        if state := checkpoint["callbacks"].get(stopper.state_key):
            state["patience"] = stopper.patience
            if state["wait_count"] >= max(stopper.patience, 1):
                trainer.should_stop = True
                log.warning(
                    "early stopping has ended this run. To continue training, add callbacks=none"
                )


def drop_swa_function(checkpoint: dict[str, Any]) -> None:
    """Remove the function that older PyTorch versions keep in the state of the SWA scheduler.

    A checkpoint that holds a function can't be loaded with `weights_only=True`.
    """
    states_in_callbacks = (
        state.get("scheduler_state")
        for state in checkpoint.get("callbacks", {}).values()
        if isinstance(state, dict)
    )
    for state in [*checkpoint.get("lr_schedulers", ()), *states_in_callbacks]:
        if isinstance(state, dict):
            state.pop("anneal_func", None)


def filter_hyperparameters(checkpoint: dict[str, Any], keep: Callable[[Any], bool]) -> None:
    """Drop each saved hyperparameter of the module or the DataModule whose value fails `keep`."""
    for prefix in ("", "datamodule_"):
        checkpoint.pop(f"{prefix}hparams_type", None)  # This entry holds a class.
        key = f"{prefix}hyper_parameters"
        if stored := checkpoint.get(key):
            checkpoint[key] = {name: value for name, value in stored.items() if keep(value)}


def lr_finder_steps(finder: Any) -> int | None:
    """Return how many rates a `LearningRateFinder` has tried, or None if it hasn't searched."""
    return len(finder.optimal_lr.results["lr"]) if finder.optimal_lr else None


def step_has_logged(trainer: Any, name: str) -> bool:
    """Return True if `training_step` has called `self.log` with this name."""
    return f"training_step.{name}" in trainer._results


def restart_loader(trainer: Any, skip: int, after_batch: Callable[[int], None]) -> None:
    """Restart the training DataLoader, and load and discard its first `skip` batches.

    Lightning starts loading the first epoch before any hook can seed the shuffling.
    `after_batch` is called with the index of each discarded batch.
    """
    fetcher = iter(trainer.fit_loop._data_fetcher)
    for batch_idx in range(skip):
        next(fetcher, None)
        after_batch(batch_idx)
    fetcher.fetched -= skip  # Lightning's loop will add the skipped batches to this count itself.


def end_restart(trainer: L.Trainer) -> None:
    """Clear Lightning's `restarting` flag at the end of an epoch.

    While the flag is set, Lightning skips the epoch's step of a `ReduceLROnPlateau` scheduler.
    """
    trainer.fit_loop._restarting = False


def rebuild_optimizers(trainer: L.Trainer) -> None:
    """Build the optimizers and the schedulers again, with the module's current learning rate.

    LearningRateFinder runs after the schedulers are built, and doesn't give them its result.
    """
    trainer.strategy.setup_optimizers(trainer)


def skip_sigterm_broadcast(trainer: L.Trainer) -> None:
    """Turn off the SIGTERM flag that Lightning broadcasts in every step, which stalls a GPU.

    The `ResumeCheckpoint` callback handles SIGTERM instead.
    """
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]


def reserve_thread_setting(threads: int) -> None:
    """Set OMP_NUM_THREADS if it is unset, so that Lightning's launcher picks no thread count.

    Lightning's choice ignores a container's CPU quota.
    """
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))


@contextmanager
def hide_lightning_messages(banners: bool = False) -> Iterator[None]:
    """Hide Lightning's warnings that don't apply, and also its info messages unless `banners`."""
    with ExitStack() as undo:
        if not banners:
            for logger in map(logging.getLogger, BANNER_LOGGERS):
                undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.WARNING)
        undo.enter_context(warnings.catch_warnings())
        for advice in NEEDLESS_ADVICE:
            warnings.filterwarnings("ignore", f".*{advice}")
        # PyTorch gives this warning about Lightning's own code.
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
        # Lightning gives this warning when there is no validation split.
        warnings.filterwarnings("ignore", "Total length of `list` across")
        yield
