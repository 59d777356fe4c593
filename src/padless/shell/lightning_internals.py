"""All that padless knows of Lightning's insides. When you upgrade Lightning, look here first.

Each has a test that fails if Lightning changes it, in `test_internals.py` or in `tests/shell/`.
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

from padless.system.notices import log

NEVER = sys.maxsize  # as a scheduler's frequency: Lightning saves its state, but never steps it

BANNERS = (  # the loggers of Lightning's news and tips
    "lightning.fabric",
    "lightning.pytorch.accelerators",
    "lightning.pytorch.strategies",
    "lightning.pytorch.trainer",
    "lightning.pytorch.utilities",
)
NEEDLESS_ADVICE = (
    "does not have many workers",  # the collate is too quick to need any
    "your dataloader is not resumable",  # It is: the run starts it at the saved position.
    "is smaller than the logging interval",  # `Progress` logs each epoch's end too
    "SWA is currently only supported every epoch",  # said of the schedule that SWA replaces
    "exists and is not empty",  # ModelCheckpoint shares a folder with the run's own checkpoint
    "GPU available but not used",  # the config says so, or it is Apple's
    "`srun` command is available",  # a run starts its own ranks, if nobody else has
)


def resume_position(trainer: L.Trainer) -> tuple[int, int]:
    """The epoch and the batch with which a checkpoint that is saved now will go on."""
    epochs = trainer.fit_loop.epoch_progress.state_dict()["current"]
    batches = trainer.fit_loop.epoch_loop.batch_progress.state_dict()["current"]["processed"]
    if epochs["started"] <= epochs["processed"]:  # between two epochs
        return epochs["processed"], 0
    is_done = batches >= trainer.num_training_batches
    return (epochs["processed"] + 1, 0) if is_done else (epochs["processed"], batches)


def set_resume_position(
    checkpoint: dict[str, Any], epoch: int, batch: int, epoch_length: float
) -> None:
    """Make the checkpoint's counters say plainly: `epoch` is yet to begin, at `batch`.

    They depend on the hook that saves, and some of their states resume by skipping an epoch.
    """
    checkpoint["epoch"] = epoch
    loop = checkpoint["loops"]["fit_loop"]
    batches = loop["epoch_loop.batch_progress"]
    batches["is_last_batch"] = False
    loop["state_dict"].pop("combined_loader", None)  # A loader's own state is a batch ahead.
    total = (
        epoch * epoch_length + batch if epoch_length < math.inf else batches["total"]["completed"]
    )
    for counter, value in [
        (loop["epoch_progress"]["total"], epoch),
        (loop["epoch_progress"]["current"], epoch),
        (batches["total"], total),
        (batches["current"], batch),
    ]:
        counter.update(dict.fromkeys(counter, value))
    for counter in loop["epoch_progress"].values():
        counter["ready"] += batch > 0  # or Lightning would count the batches from 0 again


def restore_early_stopping(trainer: L.Trainer, checkpoint: dict[str, Any]) -> None:
    """Lightning would bring back early stopping's old patience, and forget that it had run out."""
    for stopper in trainer.early_stopping_callbacks:
        if state := checkpoint["callbacks"].get(stopper.state_key):
            state["patience"] = stopper.patience
            if state["wait_count"] >= max(stopper.patience, 1):
                trainer.should_stop = True
                log.warning("early stopping has ended this run. To train on, add callbacks=none")


def drop_swa_function(checkpoint: dict[str, Any]) -> None:
    """In older PyTorch the state of SWA's scheduler holds a function, which no safe load takes."""
    kept_by_swa = (
        state.get("scheduler_state")
        for state in checkpoint.get("callbacks", {}).values()
        if isinstance(state, dict)
    )
    for state in [*checkpoint.get("lr_schedulers", ()), *kept_by_swa]:
        if isinstance(state, dict):
            state.pop("anneal_func", None)


def step_has_logged(trainer: Any, name: str) -> bool:
    """True if `training_step` has called `self.log` with this name."""
    return f"training_step.{name}" in trainer._results


def restart_loader(trainer: Any, skip: int, after_batch: Callable[[int], None]) -> None:
    """Lightning begins to load a fit's first epoch before any hook can seed it, so begin again."""
    fetcher = iter(trainer.fit_loop._data_fetcher)
    for batch_idx in range(skip):
        next(fetcher, None)
        after_batch(batch_idx)
    fetcher.fetched -= skip  # The loop is about to add them itself.


def end_restart(trainer: L.Trainer) -> None:
    """Lightning would skip the step of a plateau scheduler after the epoch that it resumes in."""
    trainer.fit_loop._restarting = False


def rebuild_optimizers(trainer: L.Trainer) -> None:
    """LearningRateFinder runs after the schedulers are made, and doesn't tell them its rate."""
    trainer.strategy.setup_optimizers(trainer)


def skip_sigterm_broadcast(trainer: L.Trainer) -> None:
    """Lightning's ranks exchange a flag in each step, and reading it stalls a GPU."""
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]


def reserve_thread_setting(threads: int) -> None:
    """Any value here stops Lightning's launcher from choosing, which ignores container quotas."""
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))


@contextmanager
def hide_lightning_messages(banners: bool = False) -> Iterator[None]:
    """Hide what Lightning says that is no news to a padless run."""
    with ExitStack() as undo:
        for logger in map(logging.getLogger, () if banners else BANNERS):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        undo.enter_context(warnings.catch_warnings())
        for advice in NEEDLESS_ADVICE:
            warnings.filterwarnings("ignore", f".*{advice}")
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")  # PyTorch, of Lightning
        warnings.filterwarnings("ignore", "Total length of `list` across")  # no validation split
        yield
