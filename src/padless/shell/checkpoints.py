"""Writing checkpoints/last.ckpt, from which a run resumes exactly as if it had never stopped."""

import io
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Any

import lightning as L
import numpy as np
import torch
import torch.distributed as dist
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning_utilities import apply_to_collection
from omegaconf import OmegaConf
from torch.utils.data import DataLoader

from padless.errors import ConfigError, Stopped
from padless.shell import lightning_internals
from padless.shell.best_weights import refuse_non_finite
from padless.shell.step_callbacks import SaveTimer
from padless.system import atomic
from padless.system.signals import STOP_SIGNALS, handle_stop_signals


class ResumeCheckpoint(SaveTimer):
    """Saves the checkpoint that `resume=` needs, and turns Ctrl-C and SIGTERM into a clean stop.

    The base class decides when to save. This class adds the epoch and batch to resume from.
    """

    def __init__(self, path: Path, minutes: float) -> None:
        super().__init__(minutes)
        self.path = path
        self._saving = False
        self._resumed_epoch_length: float | None = None  # batches per epoch, in the checkpoint
        self._signal_handlers = ExitStack()

    def setup(self, trainer: Any, module: L.LightningModule, stage: str) -> None:
        lightning_internals.skip_sigterm_broadcast(trainer)
        if stage != "fit":
            return
        data = trainer.datamodule
        for hook in ("train_dataloader", "val_dataloader"):
            if lightning_internals.is_overridden(hook, data):
                setattr(data, hook, _protect_workers(getattr(data, hook), trainer.global_rank))

    def on_train_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        is_mid_epoch = self.position[1] > 0
        if is_mid_epoch and self._resumed_epoch_length not in (None, trainer.num_training_batches):
            raise ConfigError(
                "can't resume in mid-epoch: the number of batches in an epoch was "
                f"{self._resumed_epoch_length}, and is now {trainer.num_training_batches}. Keep "
                "the data and the batch size the same."
            )
        self._reset_timer()
        # gloo communicates on the CPU, so the frequent checks for a stop don't stall a GPU.
        self._process_group = dist.new_group(backend="gloo") if trainer.world_size > 1 else None
        self._signal_handlers.enter_context(handle_stop_signals(self._record_signal))

    def _record_signal(self, number: int, frame: Any) -> None:
        """Remember the signal, so that training stops at the next point where it can save."""
        if number == self._signal == signal.SIGINT:
            raise Stopped(number)  # A second Ctrl-C stops at once, without saving.
        self._signal = number

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        lightning_internals.end_restart(trainer)

    def on_train_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.save(trainer)
        self._signal_handlers.close()
        stop_signal, _ = self.sync_flags()
        if stop_signal:
            raise Stopped(stop_signal)

    def on_exception(self, trainer: L.Trainer, module: Any, exception: BaseException) -> None:
        self._signal_handlers.close()

    def save(self, trainer: L.Trainer) -> None:
        self._saving = True
        trainer.save_checkpoint(self.path, weights_only=False)  # Include the optimizer's state.
        self._saving = False
        self._reset_timer()

    def _reset_timer(self) -> None:
        self._saved_at = time.monotonic()
        self._saved_position = self.position

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        if not self._saving:  # Leave other checkpoints, such as ModelCheckpoint's, unchanged.
            return
        refuse_non_finite(module, checkpoint["state_dict"])
        epoch, batch = self.position
        epoch_length = trainer.num_training_batches
        lightning_internals.set_resume_position(checkpoint, epoch, batch, epoch_length)
        checkpoint.setdefault("padless", {}).update(
            position=self.position, ranks=trainer.world_size, epoch_length=epoch_length
        )

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        # LearningRateFinder loads a temporary checkpoint, which has no position.
        stored = checkpoint.get("padless", {})
        self.position = stored.get("position", self.position)
        self._resumed_epoch_length = stored.get("epoch_length")
        lightning_internals.restore_early_stopping(trainer, checkpoint)


class SafeCheckpointIO(TorchCheckpointIO):
    """A Lightning plugin that writes checkpoints atomically, and loadable with `weights_only=True`.

    Entries in `storage_options` replace the checkpoint's entries of the same name.
    """

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        checkpoint = _to_builtin_types({**checkpoint, **(storage_options or {})})
        # `save_hyperparameters` often stores modules and partials, which `weights_only=True`
        # rejects. Dropping them loses nothing, because the run's config describes them.
        lightning_internals.filter_hyperparameters(checkpoint, keep=_is_safe_to_load)
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path)
        content = io.BytesIO()
        torch.save(checkpoint, content)
        return atomic.write_bytes(Path(path), content.getbuffer())


def _to_builtin_types(value: Any) -> Any:
    """Convert OmegaConf containers and NumPy scalars to Python's own types, at any depth."""
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    if type(value) is dict:
        return {key: _to_builtin_types(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_to_builtin_types, value))
    return value.item() if isinstance(value, np.generic) else value


def _is_safe_to_load(value: Any) -> bool:
    """Return True if the value is made only of tensors and Python's basic types."""
    if type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, Mapping) else value
        return all(map(_is_safe_to_load, items))
    return value is None or type(value) in (bool, int, float, str, torch.Tensor)


def _protect_workers(make_loaders: Callable[[], Any], rank: int) -> Callable[[], Any]:
    """Wrap a hook such as `train_dataloader`, so that its workers ignore Ctrl-C and SIGTERM.

    These signals reach DataLoader workers too, but training needs the workers until it has saved.
    """

    def protect(loader: DataLoader) -> DataLoader:
        # Lightning seeds only the workers that have no `worker_init_fn`, so call its function here.
        seed_worker = partial(lightning_internals.pl_worker_init_function, rank=rank)
        loader.worker_init_fn = partial(_init_worker, loader.worker_init_fn or seed_worker)
        return loader

    @wraps(make_loaders)
    def make_protected_loaders() -> Any:
        return apply_to_collection(make_loaders(), DataLoader, protect)

    return make_protected_loaders


def _init_worker(original_init: Callable[[int], None], worker_id: int) -> None:
    """Run the original `worker_init_fn`, and then ignore Ctrl-C and SIGTERM in this worker."""
    original_init(worker_id)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
