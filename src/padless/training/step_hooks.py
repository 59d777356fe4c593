"""What happens around each of the tagger's steps, so that the step itself needn't mention it."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import lightning as L
import torch
from torch import Tensor

from padless.batch import Batch
from padless.errors import ConfigError, DataError
from padless.nn.grad_clip import clip_norm, clip_value
from padless.shell import lightning_internals
from padless.shell.progress import Progress
from padless.training import optimizers, sparse_updates

STEPS = ("training_step", "validation_step", "test_step", "predict_step")


class StepHooks(L.LightningModule):
    """If no sentence is left for a rank, its batch is empty. No subclass's step ever sees one."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in STEPS:
            step = getattr(cls, name)
            if step is not getattr(L.LightningModule, name) and not hasattr(step, "skips_empty"):
                setattr(cls, name, _skipping_empty_batches(step, name))

    def __init__(self) -> None:
        super().__init__()
        self.is_lazy = False  # True if the optimizer uses lazy Adam.
        self.sparse_tables: list[
            sparse_updates.Table
        ] = []  # those with sparse gradients in this fit
        self.step_weight: float | None = None  # `loss_weight`, worked out once for this step

    def loss_weight(self, batch: Batch, batch_idx: int) -> float:
        """The factor for a summed loss that makes each token of an update count the same.

        DDP averages over ranks, and Lightning over accumulated batches, so both are undone here.
        """
        if self.step_weight is not None:
            return self.step_weight
        trainer, step = self.trainer, batch.step
        ranks, window = trainer.world_size, trainer.accumulate_grad_batches
        if step is not None and step.ranks == ranks:
            earlier = batch_idx % window  # the batches of this update that came before
            left = trainer.num_training_batches - batch_idx  # An epoch's last update may be short.
            size = int(min(window, earlier + left))
            first = max(0, step.number - earlier)
            return ranks * window / int(step.tokens[first : first + size].sum())

        # A plain loader's batch knows of no others. We can ask the ranks, but not later batches.
        tokens = torch.tensor(batch.num_tokens, device=batch.rows.device)
        return ranks / max(1, int(trainer.strategy.reduce(tokens, reduce_op="sum")))

    def configure_callbacks(self) -> list[L.Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return (
            []
            if any(isinstance(c, TrainingStepCallback) for c in callbacks)
            else [TrainingStepCallback()]
        )

    def setup(self, stage: str) -> None:
        # A subclass's own `configure_callbacks` may have left ours out.
        for callback in StepHooks.configure_callbacks(self):
            self.trainer.callbacks.insert(0, callback)  # type: ignore[attr-defined]
            callback.setup(self.trainer, self, stage)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Lightning's own refuses sparse gradients, and a fused optimizer under mixed precision."""
        if not self.is_lazy:
            sparse_updates.densify(self.sparse_tables)
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if gradient_clip_val and gradient_clip_algorithm == "value":
            clip_value(weights, gradient_clip_val)
        elif gradient_clip_val:
            clip_norm(weights, gradient_clip_val)


def _skipping_empty_batches(step: Callable[..., Any], name: str) -> Any:
    @wraps(step)
    def skipping(module: Any, *args: Any, **kwargs: Any) -> Any:
        if not (args and isinstance(args[0], Batch)) or args[0].num_tokens:
            return step(module, *args, **kwargs)
        if name != "training_step":
            return [] if name == "predict_step" else None
        # The step may wait for all ranks, as `sync_dist=True` does. So run it on some sentence,
        # and drop the result. DDP waits for this rank's gradients too, which are zeros.
        stand_in = module.trainer.train_dataloader.dataset([0]).to(module.device)
        step(module, replace(stand_in, step=args[0].step), *args[1:], **kwargs)
        return sparse_updates.zero_loss(module)

    skipping.skips_empty = True  # type: ignore[attr-defined]
    return skipping


class TrainingStepCallback(L.Callback):
    """Seeds each step, logs the loss that it returns, and looks after the optimizer."""

    takes_sparse_gradients = True

    def setup(self, trainer: L.Trainer, module: Any, stage: str) -> None:
        self._first_rate = module.hparams["lr"]
        self._hooks = (
            sparse_updates.enable_sparse_gradients(module, trainer) if stage == "fit" else []
        )

    def teardown(self, trainer: L.Trainer, module: Any, stage: Any) -> None:
        sparse_updates.disable_sparse_gradients(module.sparse_tables, getattr(self, "_hooks", []))
        module.step_weight = None

    on_exception = teardown  # type: ignore[assignment]

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        if module.hparams["lr"] != self._first_rate:
            lightning_internals.rebuild_optimizers(trainer)  # LearningRateFinder has chosen a rate.

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        if module.hparams["lazy_adam"] not in ("auto", False) and not module.is_lazy:
            raise ConfigError(
                "lazy_adam=true needs the optimizer of super().configure_optimizers()"
            )
        optimizers.start_schedulers(trainer)
        self._loss: Any = 0.0
        self._tokens = 0
        self._step_logs: bool | None = None  # True if the step logs a `train/loss` of its own.

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        # Seeding each step makes dropout the same after a resume, with no random state to save.
        seed = hash((module.hparams["seed"], trainer.global_rank, trainer.current_epoch, batch_idx))
        if module.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times as slow.
        else:
            torch.manual_seed(seed)
        for table in module.sparse_tables:
            if table.weight._backward_hooks:  # One was added after the fit began.
                table.sparse = False
        module.step_weight = None
        if isinstance(batch, Batch):
            if len(batch.tags) != batch.num_tokens:
                raise DataError("batch", None, "these sentences have no tags to learn")
            if batch.step is None and batch.numbering.vocabulary == module.vocabulary.fingerprint:
                module.vocabulary.refuse_new_tags(batch.targets)  # TaggingData checks its own.
            module.step_weight = module.loss_weight(batch, batch_idx)
        self._is_logging_step = is_logging_step(trainer, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss, tokens = summed_loss(module, outputs, batch, batch_idx)
        self._loss, self._tokens = self._loss + loss, self._tokens + tokens
        if self._is_logging_step:
            mine = torch.tensor([float(self._loss), self._tokens], device=module.device)
            total, tokens = trainer.strategy.reduce(mine, reduce_op="sum").tolist()
            self._loss, self._tokens = 0.0, 0
            if self._step_logs is None:
                self._step_logs = lightning_internals.step_has_logged(trainer, "train/loss")
            if tokens and not self._step_logs:
                module.log("train/loss", total / tokens, prog_bar=True, batch_size=1)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        optimizers.step_on_plateau(trainer)


def summed_loss(module: Any, outputs: Any, batch: Any, batch_idx: int) -> tuple[Any, int]:
    """Scale what `training_step` has returned back to a sum. Also return the tokens in that sum."""
    loss: Tensor | None = outputs.get("loss") if outputs else None
    scale, tokens = module.trainer.accumulate_grad_batches, 1  # Lightning has divided by this.
    if isinstance(batch, Batch):
        scale, tokens = scale / module.loss_weight(batch, batch_idx), batch.num_tokens
    return (0.0, 0) if loss is None else (loss.detach() * scale, tokens)


def is_logging_step(trainer: Any, batch_idx: int) -> bool:
    """True for the first and last batch, and for those that Lightning will write a row for.

    `self.log` takes about a millisecond, which in every step would slow training by 3%.
    """
    step, every = trainer.global_step + 1, trainer.log_every_n_steps
    updates = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
    is_due = step in (1, trainer.max_steps) or (every > 0 and step % every == 0)
    return trainer.is_last_batch or (updates and is_due)


class TokenProgress(Progress):
    """Measures a run in tokens, and logs its speed, its padding and its learning rate."""

    unit, counted = "tokens", ("tokens", "positions")

    def count(self, module: Any, outputs: Any, batch: Any, batch_idx: int) -> list[Any]:
        loss, tokens = summed_loss(module, outputs, batch, batch_idx)
        positions = batch.plan.positions if tokens and isinstance(batch, Batch) else tokens
        return [loss, tokens, positions]

    def metrics(self) -> dict[str, float]:
        tokens, positions, seconds = (self.totals[key] for key in (*self.counted, "seconds"))
        return {
            "train/tokens_per_second": tokens / seconds if seconds else 0.0,
            "train/padding_share": 1 - tokens / positions if positions else 0.0,
            "train/seconds": seconds,
        }

    def note_training(self, trainer: L.Trainer) -> None:
        """The sums say all that the report needs."""

    def on_before_optimizer_step(self, trainer: L.Trainer, module: Any, optimizer: Any) -> None:
        self._rate = optimizer.param_groups[0]["lr"]  # By the batch's end it is the next one's.

    def log_row(self, module: Any, loss: float | None = None) -> None:
        row = {"train/lr": self._rate, **self.metrics()}
        if loss is None:
            module.log_dict(row, batch_size=1)
        else:
            row = {"train/loss": loss, **row}
            module.log_dict(row, batch_size=1, sync_dist=True, reduce_fx="max")
