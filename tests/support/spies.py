"""Callbacks that tests add to real runs, through the config, to watch or to disturb them."""

import copy
import multiprocessing
import os
import signal
import time
from pathlib import Path

import lightning as L
import torch

WATCH = "+callbacks.watch._target_=spies.Watch"
TRACE = "+callbacks.trace._target_=spies.Trace"
DISTURB = "+callbacks.disturb._target_=spies.Disturb"


class Watch(L.Callback):
    """Saves what each rank did to seen-RANK.pt in the working folder."""

    takes_sparse_gradients = True

    def on_train_start(self, trainer, module):
        self.seen = {"threads": torch.get_num_threads(), "steps": [], "gradients": []}

    def on_train_batch_start(self, trainer, module, batch, index):
        planned = trainer.datamodule.sampler.steps()[index][trainer.global_rank].tolist()
        lengths = trainer.datamodule.splits["train"].corpus.lengths
        assert batch.lengths.tolist() == lengths[planned].tolist()
        self.seen["steps"].append((trainer.current_epoch, planned))

    def on_before_optimizer_step(self, trainer, module, optimizer):
        named = list(module.network.named_parameters())
        self.seen["sparse"] = [
            name.removesuffix(".weight") for name, p in named if p.grad.is_sparse
        ]
        self.seen["gradients"].append({name: p.grad.to_dense().clone() for name, p in named})

    def on_train_end(self, trainer, module):
        torch.save(self.seen, f"seen-{trainer.global_rank}.pt")


class Disturb(L.Callback):
    """Does what $DISTURB says, such as `7:SIGTERM:group`, on the last rank after that step."""

    takes_sparse_gradients = True

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
        Path(f"pids-{trainer.global_rank}").write_text(" ".join(map(str, pids)))
        step, what, whom = os.environ.get("DISTURB", "0::").split(":")
        if not what or trainer.global_step != int(step):
            return
        if trainer.global_rank != trainer.world_size - 1:
            return
        if whom == "once":  # and not when the job is started again
            if Path("disturbed").exists():
                return
            Path("disturbed").touch()
        if what == "raise":
            raise ZeroDivisionError("a bug in a forker's model")
        command = os.getppid() if trainer.world_size > 1 else os.getpid()
        if whom == "group":  # as a terminal sends Ctrl-C
            os.killpg(command, signal.Signals[what])
        else:
            os.kill(command if whom == "command" else os.getpid(), signal.Signals[what])
        time.sleep(1)  # so that the signal has been passed on before the next step


class Trace(L.Callback):
    """Remembers what training did. `Trace.latest` is the one that was made last, by anybody."""

    def __init__(self):
        Trace.latest = self
        self.rates, self.batches, self.epoch_weights, self.val_losses = [], [], [], []

    def on_train_start(self, trainer, module):
        self.trainer, self.module = trainer, module

    def on_train_epoch_start(self, trainer, module):
        self.epoch_weights.append(copy.deepcopy(module.network.state_dict()))

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches.append(batch.sentences())

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append([group["lr"] for group in optimizer.param_groups])

    def on_validation_end(self, trainer, module):
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.val_losses.append(trainer.callback_metrics["val/loss"].item())


class Halve(L.Callback):
    """Halves the rate after the first epoch, as a callback of a user's might."""

    def on_train_epoch_end(self, trainer, module):
        if trainer.current_epoch == 0:
            trainer.optimizers[0].param_groups[0]["lr"] /= 2


class Spoil(L.Callback):
    """Wipes the head before each validation."""

    def on_validation_start(self, trainer, module):
        if trainer.state.fn == "fit":
            module.network.head.linear.weight.data.zero_()
