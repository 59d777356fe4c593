"""The LightningModule: one training step, and scoring."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import lightning as L
import torch
from torch import Tensor

from padless.batch import Batch
from padless.config.resolve import blaming
from padless.metrics import TagScores, headline
from padless.model.network import Network
from padless.ops.clip import clip_norm
from padless.schemes import TagSet
from padless.training.datamodule import TaggingData
from padless.training.traffic import zero_loss


class TaggingModule(L.LightningModule):
    def __init__(
        self,
        network: Network,
        make_optimizer: partial[torch.optim.Optimizer],
        schedule: Callable[[float], float],
        tagsets: Mapping[str, TagSet],
        seed: int,
    ) -> None:
        """`tagsets` has the gold tags of `val` and `test`, which may outnumber the network's."""
        super().__init__()
        self.network = network
        self.make_optimizer, self.schedule, self.seed = make_optimizer, schedule, seed
        self.metrics = torch.nn.ModuleDict({name: TagScores(t) for name, t in tagsets.items()})
        self.results: dict[str, dict[str, float]] = {}  # the latest scores of each split

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Under fp16 a fused optimizer unscales gradients itself, too late for clipping.
        plain = self.trainer.precision == "16-mixed"
        make = self.make_optimizer if plain else fastest(self.make_optimizer, self.device)
        with blaming("optimizer"):
            return make(self.parameters())

    def on_train_epoch_start(self) -> None:
        data: TaggingData = self.trainer.datamodule  # type: ignore[attr-defined]
        data.start_epoch(self.current_epoch)
        self.step_tokens = data.sampler.tokens_per_step()[: int(self.trainer.num_training_batches)]
        self.total_steps = self.trainer.estimated_stepping_batches

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Seeding each step makes dropout the same after a resume, with no random state to save.
        seed = hash((self.seed, self.global_rank, self.current_epoch, batch_idx))
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times as slow
        else:
            torch.manual_seed(seed)

        optimizer = self.trainer.optimizers[0]
        share = self.schedule((self.global_step + 0.5) / self.total_steps)
        for group in optimizer.param_groups:
            group["lr"] = optimizer.defaults["lr"] * share

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        # There may be no sentence left for this rank, but DDP still waits for its gradients.
        loss = self.network.loss(batch) if batch.num_tokens else zero_loss(self.network)

        # Each token of an update counts the same, whichever rank or batch it is in. DDP averages
        # over ranks, and Lightning over accumulated batches, so both are undone here.
        window = self.trainer.accumulate_grad_batches
        first = batch_idx - batch_idx % window
        weight = self.trainer.world_size * window / sum(self.step_tokens[first : first + window])
        return {"loss": loss * weight, "loss_sum": loss.detach()}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Lightning's own refuses a fused optimizer under mixed precision."""
        if gradient_clip_val and gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        elif gradient_clip_val:
            clip_norm(self.parameters(), gradient_clip_val)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("val", batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("test", batch)

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _metric(self, split: str) -> TagScores:
        return self.metrics[split]  # type: ignore[return-value]

    def _score(self, split: str, batch: Batch) -> None:
        predicted = self.network.predict(batch) if batch.num_tokens else batch.tags
        self._metric(split).update(predicted, batch.tags, batch.lengths)

    def _report(self, split: str) -> None:
        scores = headline(self._metric(split).compute())  # this sums over the ranks
        self._metric(split).reset()
        self.results[split] = {f"{split}/{name}": value for name, value in scores.items()}
        self.log_dict(self.results[split], batch_size=1, sync_dist=True, reduce_fx="max")


def fastest(make_optimizer: partial, device: torch.device) -> partial:
    """Ask for the optimizer's fused kernel if it has one, which is several times as fast."""
    can_fuse = "fused" in inspect.signature(make_optimizer).parameters and device.type != "mps"
    return (
        partial(make_optimizer, **{"fused": True, **make_optimizer.keywords})
        if can_fuse
        else make_optimizer
    )
