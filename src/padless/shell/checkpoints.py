"""The run's own checkpoint, from which it continues as if it had never stopped."""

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
from lightning.fabric.utilities.seed import pl_worker_init_function
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning_utilities import apply_to_collection
from omegaconf import OmegaConf
from torch.utils.data import DataLoader

from padless.errors import ConfigError, Stopped
from padless.shell import lightning_internals
from padless.shell.best_weights import refuse_non_finite
from padless.shell.step_callbacks import SaveTimer
from padless.system import atomic
from padless.system.signals import STOPS, handle_stop_signals


class ResumeCheckpoint(SaveTimer):
    def __init__(self, path: Path, minutes: float) -> None:
        super().__init__(minutes)
        self.path = path
        self._saving = False
        self._epoch_length: float | None = None  # that of the run that is being resumed
        self._handlers = ExitStack()

    def setup(self, trainer: Any, module: L.LightningModule, stage: str) -> None:
        lightning_internals.skip_sigterm_broadcast(trainer)
        for hook in ("train_dataloader", "val_dataloader") if stage == "fit" else ():
            if is_overridden(hook, data := trainer.datamodule):
                setattr(data, hook, _with_patient_workers(getattr(data, hook), trainer.global_rank))

    def on_train_start(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        if self.position[1] and self._epoch_length not in (None, trainer.num_training_batches):
            raise ConfigError(
                f"can't resume in mid-epoch: an epoch had {self._epoch_length} batches, and now "
                f"has {trainer.num_training_batches}. Keep the data and the batch size the same."
            )
        self._saved_at, self._saved_position = time.monotonic(), self.position
        # On the CPU, so that agreeing doesn't stall a GPU.
        self._group = dist.new_group(backend="gloo") if trainer.world_size > 1 else None
        self._handlers.enter_context(handle_stop_signals(self._note_signal))

    def _note_signal(self, number: int, frame: Any) -> None:
        if number == self._signal == signal.SIGINT:
            raise Stopped(number)  # A second Ctrl-C doesn't wait.
        self._signal = number

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        lightning_internals.end_restart(trainer)

    def on_train_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        self.save(trainer)
        self._handlers.close()
        if stop := self.agree()[0]:
            raise Stopped(stop)

    def on_exception(self, trainer: L.Trainer, module: Any, exception: BaseException) -> None:
        self._handlers.close()

    def save(self, trainer: L.Trainer) -> None:
        self._saving = True
        trainer.save_checkpoint(self.path, weights_only=False)  # with the optimizer's state
        self._saving = False
        self._saved_at, self._saved_position = time.monotonic(), self.position

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        if not self._saving:  # ModelCheckpoint saves at other moments.
            return
        refuse_non_finite(module, checkpoint["state_dict"])
        length = trainer.num_training_batches
        lightning_internals.set_resume_position(checkpoint, *self.position, length)
        ours = {"position": self.position, "ranks": trainer.world_size, "epoch_length": length}
        checkpoint.setdefault("padless", {}).update(ours)

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict) -> None:
        stored = checkpoint.get("padless", {})  # LearningRateFinder loads one of its own.
        self.position = stored.get("position", self.position)
        self._epoch_length = stored.get("epoch_length")
        lightning_internals.restore_early_stopping(trainer, checkpoint)


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints that are never torn, and that load with `weights_only=True`.

    `storage_options` replace the checkpoint's own keys.
    """

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        checkpoint = _unwrapped({**checkpoint, **(storage_options or {})})
        for owner in ("", "datamodule_"):
            # `save_hyperparameters` often stores modules and partials. The config has those too.
            checkpoint.pop(f"{owner}hparams_type", None)
            if stored := checkpoint.get(f"{owner}hyper_parameters"):
                kept = {name: value for name, value in stored.items() if _is_plain(value)}
                checkpoint[f"{owner}hyper_parameters"] = kept
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path)
        content = io.BytesIO()
        torch.save(checkpoint, content)
        return atomic.write_bytes(Path(path), content.getbuffer())


def _unwrapped(value: Any) -> Any:
    """OmegaConf's containers and NumPy's numbers become Python's."""
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    if type(value) is dict:
        return {key: _unwrapped(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value.item() if isinstance(value, np.generic) else value


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, Mapping) else value))
    return value is None or type(value) in (bool, int, float, str, torch.Tensor)


def _with_patient_workers(make_loaders: Callable[[], Any], rank: int) -> Callable[[], Any]:
    """Ctrl-C reaches loader workers too, but the trainer needs them until it has saved."""

    def change(loader: DataLoader) -> DataLoader:
        first = loader.worker_init_fn or partial(pl_worker_init_function, rank=rank)
        loader.worker_init_fn = partial(_ignore_stops, first)
        return loader

    return wraps(make_loaders)(lambda: apply_to_collection(make_loaders(), DataLoader, change))


def _ignore_stops(first: Callable[[int], None], worker: int) -> None:
    first(worker)
    for kind in STOPS:
        signal.signal(kind, signal.SIG_IGN)
