"""Callbacks that tests add to real runs, to record what happens or to interrupt the run."""

import copy
import multiprocessing
import os
import signal
import time
from pathlib import Path

import lightning as L
import torch

# Each of these overrides adds one of the callbacks below to a run.
RECORD_RANK = "+callbacks.record_rank._target_=spies.RecordRank"
TRACE = "+callbacks.trace._target_=spies.Trace"
DISTURB = "+callbacks.disturb._target_=spies.Disturb"


class RecordRank(L.Callback):
    """Saves a rank's thread count, sentence ids and gradients to ./seen-RANK.pt."""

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
    """Makes the last rank raise an error or send a signal after a given step.

    The environment variable DISTURB holds `STEP:ACTION:TARGET`, such as `7:SIGTERM:group`.
    ACTION is `raise` or the name of a signal. TARGET says who gets the signal: `group` is the
    whole process group, `command` is the process that the user started, and anything else is this
    rank. The target `once` also leaves a restarted job undisturbed.

    After every step, each rank writes its own and its workers' process ids to ./pids-RANK.
    """

    takes_sparse_gradients = True

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
        Path(f"pids-{trainer.global_rank}").write_text(" ".join(map(str, pids)))
        step, action, target = os.environ.get("DISTURB", "0::").split(":")
        if not action or trainer.global_step != int(step):
            return
        if trainer.global_rank != trainer.world_size - 1:
            return
        if target == "once":
            if Path("disturbed").exists():
                return
            Path("disturbed").touch()
        if action == "raise":
            raise ZeroDivisionError("a bug in a forker's model")
        command = os.getppid() if trainer.world_size > 1 else os.getpid()
        if target == "group":  # This is how a terminal sends Ctrl-C.
            os.killpg(command, signal.Signals[action])
        else:
            os.kill(command if target == "command" else os.getpid(), signal.Signals[action])
        time.sleep(1)  # Give the signal time to reach the ranks before the next step.


class Trace(L.Callback):
    """Records the learning rates, batches, weights and validation losses of a fit.

    `Trace.latest` is the newest instance, so that a test can reach one that Hydra has created.
    """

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


class HalveLearningRate(L.Callback):
    """Halves the learning rate after the first epoch, as a user's callback might."""

    def on_train_epoch_end(self, trainer, module):
        if trainer.current_epoch == 0:
            trainer.optimizers[0].param_groups[0]["lr"] /= 2


class ZeroHeadBeforeValidation(L.Callback):
    """Zeroes the head's weights before each validation, so that the model scores badly."""

    def on_validation_start(self, trainer, module):
        if trainer.state.fn == "fit":
            module.network.head.linear.weight.data.zero_()
