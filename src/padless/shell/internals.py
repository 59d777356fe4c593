"""All that padless knows of Lightning's insides. When you upgrade Lightning, look here first.

`tests/training/test_internals.py` has a test for each, which fails if Lightning changes it. The
samplers of `data/loader.py` rely only on which base classes Lightning leaves in place.
"""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import lightning as L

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
    "your dataloader is not resumable",  # it is: the DataModule starts it at the saved position
    "is smaller than the logging interval",  # `Progress` logs each epoch's end too
    "SWA is currently only supported every epoch",  # said of the schedule that SWA replaces
    "exists and is not empty",  # ModelCheckpoint shares a folder with the run's own checkpoint
    "GPU available but not used",  # the config says so, or it is Apple's
    "`srun` command is available",  # a run starts its own ranks, if nobody else has
)


def position(trainer: L.Trainer) -> tuple[int, int]:
    """The epoch and the batch with which a checkpoint that is saved now will go on."""
    epochs = trainer.fit_loop.epoch_progress.state_dict()["current"]
    batches = trainer.fit_loop.epoch_loop.batch_progress.state_dict()["current"]["processed"]
    if epochs["started"] <= epochs["processed"]:  # between two epochs
        return epochs["processed"], 0
    is_done = batches >= trainer.num_training_batches
    return (epochs["processed"] + 1, 0) if is_done else (epochs["processed"], batches)


def go_on_at(checkpoint: dict[str, Any], epoch: int, batch: int, epoch_length: int) -> None:
    """Make the checkpoint's counters say plainly: `epoch` is yet to begin, at `batch`.

    They depend on the hook that saves, and some of their states resume by skipping an epoch.
    """
    checkpoint["epoch"] = epoch
    loop = checkpoint["loops"]["fit_loop"]
    batches = loop["epoch_loop.batch_progress"]
    batches["is_last_batch"] = False
    for counter, value in [
        (loop["epoch_progress"]["total"], epoch),
        (loop["epoch_progress"]["current"], epoch),
        (batches["total"], epoch * epoch_length + batch),
        (batches["current"], batch),
    ]:
        counter.update(dict.fromkeys(counter, value))
    for counter in loop["epoch_progress"].values():
        counter["ready"] += batch > 0  # or Lightning would count the batches from 0 again


def keep_patience(trainer: L.Trainer, checkpoint: dict[str, Any]) -> None:
    """Lightning would bring back early stopping's old patience, and forget that it had run out."""
    for stopper in trainer.early_stopping_callbacks:
        if state := checkpoint["callbacks"].get(stopper.state_key):
            state["patience"] = stopper.patience
            trainer.should_stop |= state["wait_count"] >= max(stopper.patience, 1)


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


def is_logging_step(trainer: Any, batch_idx: int) -> bool:
    """Is this the first or last batch, or one that Lightning will write a row for?

    `self.log` takes about a millisecond, which in every step would slow training by 3%.
    """
    step, every = trainer.global_step + 1, trainer.log_every_n_steps
    updates = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
    is_due = step in (1, trainer.max_steps) or (every > 0 and step % every == 0)
    return trainer.is_last_batch or (updates and is_due)


def rebuild_optimizers(trainer: L.Trainer) -> None:
    """LearningRateFinder runs after the schedulers are made, and doesn't tell them its rate."""
    trainer.strategy.setup_optimizers(trainer)


def skip_sigterm_broadcast(trainer: L.Trainer) -> None:
    """Lightning's ranks exchange a flag in each step, and reading it stalls a GPU."""
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]


def claim_threads(threads: int) -> None:
    """Any value here stops Lightning's launcher from choosing, which ignores container quotas."""
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))


@contextmanager
def quiet(banners: bool = False) -> Iterator[None]:
    """Hide what Lightning says that is no news to a padless run."""
    with ExitStack() as undo:
        for logger in map(logging.getLogger, () if banners else BANNERS):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        undo.enter_context(warnings.catch_warnings())
        for advice in NEEDLESS_ADVICE:
            warnings.filterwarnings("ignore", f".*{advice}")
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")  # PyTorch, of Lightning
        yield
