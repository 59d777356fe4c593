"""The code that runs around each of the tagger's steps, which keeps `TaggingModule` short.

It scales and logs the loss, seeds dropout, clips gradients and skips empty batches.
"""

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
from padless.nn.seeding import seed_torch
from padless.shell import lightning_internals
from padless.shell.progress import Progress
from padless.system.notices import log
from padless.training import optimizers, sparse_updates

STEP_METHODS = ("training_step", "validation_step", "test_step", "predict_step")


class StepHooks(L.LightningModule):
    """A base class of `TaggingModule` that scales the loss, clips gradients and adds a callback.

    With several ranks, a rank's batch is empty if no sentence is left for it. The step methods of
    every subclass are wrapped, so that they are never called with an empty batch.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """Wrap each step method that the subclass implements, unless it is already wrapped."""
        super().__init_subclass__(**options)
        for name in STEP_METHODS:
            step = getattr(cls, name)
            if step is not getattr(L.LightningModule, name) and not hasattr(step, "skips_empty"):
                setattr(cls, name, _skip_empty_batches(step, name))

    def __init__(self) -> None:
        super().__init__()
        self.is_lazy = False  # True if the optimizer uses lazy Adam.
        # The embedding tables that have sparse gradients in the current fit.
        self.sparse_tables: list[sparse_updates.EmbeddingTable] = []
        self.step_weight: float | None = None  # The cached `loss_weight` of the current step.

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this name about 50 times in each step. `nn.Module` would check each time
        # whether it is a parameter, a buffer or a layer.
        if name == "_current_fx_name":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def loss_weight(self, batch: Batch, batch_idx: int) -> float:
        """Compute the factor that turns a summed loss into a mean over an optimizer step's tokens.

        Every token then counts equally, whichever rank or accumulated batch it is in. DDP averages
        over ranks, and Lightning over accumulated batches, so the factor also undoes both averages.

        Args:
            batch: The training batch.
            batch_idx: The batch's index in the epoch.

        Returns:
            `ranks * accumulated batches / tokens in the optimizer step`. On one device and without
            gradient accumulation, that is `1 / batch.num_tokens`.
        """
        if self.step_weight is not None:
            return self.step_weight
        trainer = self.trainer
        step = batch.step
        ranks = trainer.world_size
        accumulation = trainer.accumulate_grad_batches
        if step is not None and step.ranks == ranks:
            already_accumulated = batch_idx % accumulation
            left_in_epoch = trainer.num_training_batches - batch_idx
            # An epoch's last optimizer step may accumulate fewer batches than the others.
            num_batches = int(min(accumulation, already_accumulated + left_in_epoch))
            first = max(0, step.number - already_accumulated)
            return ranks * accumulation / int(step.tokens[first : first + num_batches].sum())

        # A batch from a plain DataLoader has no token counts for the other batches. Summing over
        # the ranks is still possible, but accumulated batches get equal weight whatever their size.
        tokens = torch.tensor(batch.num_tokens, device=batch.rows.device)
        return ranks / max(1, int(trainer.strategy.reduce(tokens, reduce_op="sum")))

    def configure_callbacks(self) -> list[L.Callback]:
        """Add a `TrainingStepCallback`, unless the Trainer already has one."""
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        if any(isinstance(callback, TrainingStepCallback) for callback in callbacks):
            return []
        return [TrainingStepCallback()]

    def setup(self, stage: str) -> None:
        """Add the `TrainingStepCallback` if a subclass's `configure_callbacks` has left it out."""
        for callback in StepHooks.configure_callbacks(self):
            self.trainer.callbacks.insert(0, callback)  # type: ignore[attr-defined]
            callback.setup(self.trainer, self, stage)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Clip the gradients by norm or by value, as the Trainer's settings say.

        Lightning's own clipping fails on sparse gradients, and rejects a fused optimizer under
        mixed precision.
        """
        if not self.is_lazy:
            sparse_updates.densify(self.sparse_tables)
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if gradient_clip_val and gradient_clip_algorithm == "value":
            clip_value(weights, gradient_clip_val)
        elif gradient_clip_val:
            clip_norm(weights, gradient_clip_val)


def _skip_empty_batches(step: Callable[..., Any], name: str) -> Any:
    """Wrap the step method called `name`, so that it never receives an empty `Batch`."""

    @wraps(step)
    def wrapper(module: Any, *args: Any, **kwargs: Any) -> Any:
        is_empty = args and isinstance(args[0], Batch) and not args[0].num_tokens
        if not is_empty:
            return step(module, *args, **kwargs)
        if name != "training_step":
            return [] if name == "predict_step" else None
        # A training step may wait for all ranks, as logging with `sync_dist=True` does. So run it
        # on the first sentence and discard the result. DDP waits for this rank's gradients too, so
        # return a loss whose gradients are all zero.
        dummy_batch = module.trainer.train_dataloader.dataset([0]).to(module.device)
        step(module, replace(dummy_batch, step=args[0].step), *args[1:], **kwargs)
        return sparse_updates.zero_loss(module)

    wrapper.skips_empty = True  # type: ignore[attr-defined]
    return wrapper


class TrainingStepCallback(L.Callback):
    """Seeds each training step, logs `train/loss`, and manages sparse gradients and schedulers."""

    takes_sparse_gradients = True  # See sparse_updates.py.

    def setup(self, trainer: L.Trainer, module: Any, stage: str) -> None:
        """Turn on sparse gradients for a fit, where they are safe."""
        self._initial_lr = module.hparams["lr"]
        self._hooks = (
            sparse_updates.enable_sparse_gradients(module, trainer) if stage == "fit" else []
        )

    def teardown(self, trainer: L.Trainer, module: Any, stage: Any) -> None:
        """Turn sparse gradients off again. This also runs after an exception."""
        sparse_updates.disable_sparse_gradients(module.sparse_tables, getattr(self, "_hooks", []))
        module.step_weight = None

    on_exception = teardown  # type: ignore[assignment]

    def on_fit_start(self, trainer: L.Trainer, module: Any) -> None:
        """Rebuild the optimizer if Lightning's `LearningRateFinder` has changed `hparams.lr`."""
        if module.hparams["lr"] != self._initial_lr:
            lightning_internals.rebuild_optimizers(trainer)

    def on_train_start(self, trainer: L.Trainer, module: Any) -> None:
        """Check that `lazy_adam=true` took effect, start the schedulers, and reset the loss sum."""
        if module.hparams["lazy_adam"] not in ("auto", False) and not module.is_lazy:
            raise ConfigError(
                "lazy_adam=true needs the optimizer of super().configure_optimizers(). Call that "
                "in your own configure_optimizers, or set lazy_adam=false."
            )
        optimizers.start_schedulers(trainer)
        self._loss_sum: Any = 0.0  # These two are sums since `train/loss` was last logged.
        self._token_count = 0
        # True if `training_step` logs its own `train/loss`. It is None until the first check.
        self._step_logs_loss: bool | None = None

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        """Seed the step, check the batch's tags, and cache the step's loss weight."""
        # Seeding each step makes dropout the same after a resume, with no random state to save.
        seed = hash((module.hparams["seed"], trainer.global_rank, trainer.current_epoch, batch_idx))
        seed_torch(seed, module.device)
        for table in module.sparse_tables:
            # A gradient hook that was added after the fit began may expect a dense gradient.
            if table.weight._backward_hooks:
                table.sparse = False
        module.step_weight = None
        if isinstance(batch, Batch):
            if len(batch.tags) != batch.num_tokens:
                raise DataError(
                    "batch",
                    None,
                    "these sentences have no tags to learn from. Train on (tokens, tags) pairs.",
                )
            # A batch with a `step` is from TaggingData, which has already checked for unknown tags.
            if batch.step is None and batch.numbering.vocabulary == module.vocabulary.fingerprint:
                module.vocabulary.refuse_new_tags(batch.targets)
            module.step_weight = module.loss_weight(batch, batch_idx)
        self._is_logging_step = is_logging_step(trainer, batch_idx)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Add up the step's loss. On a logging step, log the mean per token over all ranks."""
        loss, tokens = summed_loss(module, outputs, batch, batch_idx)
        self._loss_sum = self._loss_sum + loss
        self._token_count += tokens
        if self._is_logging_step:
            sums = torch.tensor([float(self._loss_sum), self._token_count], device=module.device)
            total_loss, total_tokens = trainer.strategy.reduce(sums, reduce_op="sum").tolist()
            self._loss_sum = 0.0
            self._token_count = 0
            if self._step_logs_loss is None:
                self._step_logs_loss = lightning_internals.step_has_logged(trainer, "train/loss")
            if total_tokens and not self._step_logs_loss:
                module.log("train/loss", total_loss / total_tokens, prog_bar=True, batch_size=1)

    def on_validation_end(self, trainer: L.Trainer, module: Any) -> None:
        """Step a plateau scheduler, if there is one."""
        optimizers.step_on_plateau(trainer)


def summed_loss(module: Any, outputs: Any, batch: Any, batch_idx: int) -> tuple[Any, int]:
    """Undo the scaling of the loss that `training_step` returned, and return (loss sum, tokens)."""
    loss: Tensor | None = outputs.get("loss") if outputs else None
    scale = module.trainer.accumulate_grad_batches  # Lightning has divided the loss by this.
    tokens = 1  # A batch of any other type counts as one token.
    if isinstance(batch, Batch):
        scale = scale / module.loss_weight(batch, batch_idx)
        tokens = batch.num_tokens
    if loss is None:
        return 0.0, 0
    return loss.detach() * scale, tokens


def is_logging_step(trainer: Any, batch_idx: int) -> bool:
    """Return True if `train/loss` should be logged after this batch.

    That is at the first and last optimizer step, at each epoch's last batch, and every
    `log_every_n_steps`. Logging in every step would slow training by 3%, at about 1 ms per call.
    """
    step = trainer.global_step + 1
    interval = trainer.log_every_n_steps
    optimizer_will_step = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
    is_due = step in (1, trainer.max_steps) or (interval > 0 and step % interval == 0)
    return trainer.is_last_batch or (optimizer_will_step and is_due)


class TokenProgress(Progress):
    """A `Progress` callback that counts tokens, and logs speed, padding share and learning rate."""

    unit = "tokens"  # The loss is averaged over this count.
    counted = ("tokens", "positions")  # Positions are the real tokens plus the padding.
    plan_is_used = True  # False if the encoder ignores `batch.plan`, and so the strategy too.

    def count(self, module: Any, outputs: Any, batch: Any, batch_idx: int) -> list[Any]:
        """Return a step's summed loss, its tokens and its positions."""
        loss, tokens = summed_loss(module, outputs, batch, batch_idx)
        if not (tokens and isinstance(batch, Batch)):
            return [loss, tokens, tokens]
        if self.plan_is_used and not batch.plan.is_used:
            self.plan_is_used = False
            log.warning(
                "the encoder calls neither plan.run nor plan.pad, so strategy= has no effect on "
                "it, and the padding share can't count any padding that the encoder adds itself"
            )
        return [loss, tokens, batch.plan.computed_positions]

    def metrics(self) -> dict[str, float]:
        """Return the speed, the padding share and the training time of the run so far."""
        tokens, positions, seconds = (self.totals[key] for key in (*self.counted, "seconds"))
        return {
            "train/tokens_per_second": tokens / seconds if seconds else 0.0,
            "train/padding_share": 1 - tokens / positions if positions else 0.0,
            "train/seconds": seconds,
        }

    def record_training_metrics(self, trainer: L.Trainer) -> None:
        """Don't copy logged training metrics into the history. The report needs only the sums."""

    def on_before_optimizer_step(self, trainer: L.Trainer, module: Any, optimizer: Any) -> None:
        """Record the learning rate now, because the scheduler changes it before the batch ends."""
        self._lr = optimizer.param_groups[0]["lr"]

    def log_row(self, module: Any, loss: float | None = None) -> None:
        """Log the learning rate and `metrics`. At the end of an epoch, `loss` is logged too."""
        row = {"train/lr": self._lr, **self.metrics()}
        if loss is None:
            module.log_dict(row, batch_size=1)
        else:
            row = {"train/loss": loss, **row}
            module.log_dict(row, batch_size=1, sync_dist=True, reduce_fx="max")
