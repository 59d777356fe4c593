"""The LightningModule: the network, its loss, its scores and its optimizer."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from padless.batch import Batch
from padless.data.collate import collate_sentences
from padless.datamodule import TaggingData
from padless.errors import ConfigError, ModelError
from padless.model.build import model_config
from padless.model.extended import by_column, heads_of
from padless.nn.clip import clip_norm, clip_value
from padless.shell import internals
from padless.system.targets import target_of
from padless.tagging.corpus.splits import Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.saved import checkpoint as saved
from padless.tagging.saved.card import Card
from padless.tagging.saved.folder import Blueprint, save_model
from padless.tagging.scoring.tally import Tally
from padless.tagging.serving.answers import tagged_sentences
from padless.training import optimizers
from padless.training import sparse as tables
from padless.training.losses import RecentLoss, known_loss, loss_weight, refuse_new_tags, zero_loss
from padless.training.parts import Part, plain_settings


class TaggingModule(L.LightningModule):
    """Make one with `for_data`. The arguments are the config keys of the same names.

    A part is the name of its YAML file (`"crf"`), a dict of changes to the default's keys
    (`{"hidden_size": 64}`), or your own class, as it is or in a `functools.partial`.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        embedder: Part = None,
        encoder: Part = "lstm",
        head: Part = "softmax",
        inputs: Part = None,
        dropout: float = 0.33,
        miss_cost: float = 0.0,
        optimizer: Part = "adamw",
        lr: float | None = None,
        lazy_adam: bool | Literal["auto"] = "auto",
        scheduler: Part = "linear",
        metrics: Mapping[str, Part] | None = None,
        seed: int | None = None,
        reading: Mapping[str, Any] | None = None,
        trust_code: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(vocabulary, Vocabulary):
            raise ConfigError("expected a Vocabulary. Did you mean TaggingModule.for_data(data)?")
        self._seed_is_given = seed is not None
        self._settings = plain_settings(locals(), trust_code)
        self.save_hyperparameters()
        if miss_cost and not any(tags.has_entities for tags in vocabulary.tagsets):
            raise ConfigError("model.miss_cost is for entities, and this data has plain tags")

        self.vocabulary = vocabulary
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(int(seed))
            self.network = self.blueprint.build(trust_code)
        self.val_tally = Tally(vocabulary, self.hparams["metrics"])
        self.test_tally = Tally(vocabulary, self.hparams["metrics"])
        self.scores: dict[str, dict[str, float]] = {}  # each split's latest, in full precision
        self.card = Card()
        self.recent_loss = RecentLoss()
        self._made_with: dict[str, Any] = {}  # the settings of the latest optimizer
        self.is_lazy = False  # is that one?
        self.sparse_tables: list[tables.Table] = []  # those whose gradients are, in this fit

    @classmethod
    def for_data(cls, data: TaggingData | Split, **settings: Any) -> "TaggingModule":
        """A new module for the words and tags of a `TaggingData`, or of any training split."""
        if not isinstance(data, TaggingData):
            data = TaggingData(data, val=False)
        module = cls(data.vocabulary, **{"reading": data.reading, **settings})
        module.card.data = data.describe()
        return module

    def forward(self, batch: Batch) -> Tensor:
        """Each token's score for each tag, `[tokens, tags]`. Tag columns stand side by side."""
        return self.network(self._checked(batch))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        weight = loss_weight(self._checked(batch), batch_idx, self.trainer)  # about 1 / tokens
        refuse_new_tags(batch, self.vocabulary)
        with tables.sparse_gradients(self.sparse_tables):
            if batch.num_tokens:
                loss = self.network.loss_of(self(batch), batch.all_tags, batch.plan.packing)
            else:  # no sentence is left for this rank, but DDP waits for its gradients
                loss = zero_loss(self.network)
        self.recent_loss.add(loss, batch.num_tokens)
        if internals.is_logging_step(self.trainer, batch_idx):
            self.log("train/loss", self.recent_loss.take(self.trainer), prog_bar=True, batch_size=1)
        return loss * weight

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._count(self.val_tally, batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._count(self.test_tally, batch)

    def predict_step(
        self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Tagged]:
        if not self._checked(batch).num_tokens:
            return []
        scores = self(batch)
        with torch.autocast(self.device.type, enabled=False):  # probabilities need fp32
            return tagged_sentences(batch, scores, self.network, self.vocabulary)

    def configure_optimizers(self) -> Any:
        settings = self._made_with = dict(self.hparams)
        # Under fp16 a fused optimizer unscales gradients itself, too late for clipping.
        may_fuse = self.trainer.precision != "16-mixed"
        optimizer = optimizers.make_optimizer(self, settings["optimizer"], settings["lr"], may_fuse)
        self.is_lazy = tables.make_lazy(optimizer, self)
        scheduler = optimizers.make_scheduler(optimizer, settings["scheduler"], self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Lightning's own refuses sparse gradients, and a fused optimizer under mixed precision."""
        if not self.is_lazy:
            tables.densify(self.sparse_tables)
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if gradient_clip_val and gradient_clip_algorithm == "value":
            clip_value(weights, gradient_clip_val)
        elif gradient_clip_val:
            clip_norm(weights, gradient_clip_val)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.sparse_tables = tables.may_be_sparse(self, self.trainer)
            # DDP looks at them once, between this hook and the next.
            tables.set_sparse(self.sparse_tables, isinstance(self.trainer.strategy, DDPStrategy))

    def on_fit_start(self) -> None:
        tables.set_sparse(self.sparse_tables, False)
        if self._made_with and self._made_with["lr"] != self.hparams["lr"]:
            internals.rebuild_optimizers(self.trainer)  # LearningRateFinder has chosen a rate

    def on_train_start(self) -> None:
        if self.hparams["lazy_adam"] not in ("auto", False) and not self.is_lazy:
            raise ConfigError(
                "lazy_adam=true needs the optimizer of super().configure_optimizers()"
            )
        self.card.data = self._described() or {"train": "a DataLoader"}
        self.recent_loss = RecentLoss()
        optimizers.start_schedulers(self.trainer)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Seeding each step makes dropout the same after a resume, with no random state to save.
        seed = hash((self.hparams["seed"], self.global_rank, self.current_epoch, batch_idx))
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # torch.manual_seed is 100 times as slow
        else:
            torch.manual_seed(seed)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val", self.val_tally)
        optimizers.step_on_plateau(self.trainer, self.scores["val"])

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self.test_tally)

    def _checked(self, batch: Any) -> Batch:
        if isinstance(batch, Batch) and batch.numbering.vocabulary == self.vocabulary.fingerprint:
            return batch
        raise ConfigError(
            "this batch isn't in the module's numbers. Give TaggingData "
            "vocabulary=module.vocabulary, or your own DataLoader collate_fn=module.collate."
        )

    def _count(self, tally: Tally, batch: Batch) -> None:
        if self._checked(batch).num_tokens:
            for column, (network, scores) in enumerate(by_column(self.network, self(batch))):
                gold = batch.of_column(column)
                predicted = network.head.decode(scores, batch.plan.packing)
                tally.update(gold, predicted, *known_loss(network, scores, gold), column)

    def _log_scores(self, split: str, tally: Tally) -> None:
        self.scores[split] = {f"{split}/{name}": value for name, value in tally.compute().items()}
        tally.reset()
        if not self.trainer.sanity_checking:
            self.card.add_scores(self.scores[split], self.network)
            self.card.data[split] = self._described().get(split, "a DataLoader")
        for key, value in self.scores[split].items():  # every rank has the same figures
            shown = key in ("val/loss", "val/score")
            self.log(key, value, prog_bar=shown, batch_size=1, sync_dist=True, reduce_fx="max")

    def _described(self) -> dict[str, str]:
        data = getattr(self.trainer, "datamodule", None)
        return data.describe() if isinstance(data, TaggingData) else {}

    @property
    def collate(self) -> Callable[[Sequence[Any]], Batch]:
        """A `collate_fn` for your own DataLoader of `(tokens, tags)` pairs, or of tokens alone."""
        return partial(collate_sentences, self.vocabulary)

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(model_config(self.hparams), self.vocabulary, self.hparams["reading"])

    def save(self, folder: str | Path) -> None:
        """Write the model, as it is now, for `padless.load` and the commands."""
        names = [name for name in ("embedder", "inputs", "encoder") if self.hparams[name]]
        parts = [(name, getattr(self.network, name)) for name in names]
        for name, part in [*parts, *(("head", head) for head in heads_of(self.network))]:
            if type(part) is not target_of(name, self.hparams[name]):
                raise ConfigError(f"network.{name} was replaced, so give its class as {name}=")
        save_model(Path(folder), self.blueprint, saved.network_weights(self.state_dict()))
        self.card.add_scores({}, self.network)
        self.card.write(Path(folder), self.blueprint)

    def save_hyperparameters(self, *names: Any, ignore: Any = None, **options: Any) -> None:
        """Lightning's, but ours stay plain data, also if a subclass calls this again."""
        ignored = [ignore] if isinstance(ignore, str) else list(ignore or ())
        options.setdefault("frame", sys._getframe(1))
        super().save_hyperparameters(
            *names, ignore=[*ignored, "vocabulary", "trust_code"], **options
        )
        self.hparams.update(self._settings)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved.add_vocabulary(checkpoint, self.vocabulary)
        checkpoint["lazy_adam"], checkpoint["card"] = self.is_lazy, asdict(self.card)
        internals.drop_swa_function(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if saved.has_other_vocabulary(checkpoint, self.vocabulary):
            raise ModelError(
                "the checkpoint's weights are for another vocabulary than this module's. "
                "Make the module with TaggingModule.load_from_checkpoint."
            )
        self.card = Card(**checkpoint.get("card", {}))
        stored = checkpoint.get("hyper_parameters", {})
        if stored.get("seed") is not None and not self._seed_is_given:
            self.hparams["seed"] = stored["seed"]  # so that dropout goes on as it would have
        if self.hparams["lazy_adam"] == "auto" and not checkpoint.get("lazy_adam"):
            self.hparams["lazy_adam"] = False  # what began with the dense update keeps it

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: Any, *args: Any, trust_code: bool = False, **settings: Any
    ) -> "TaggingModule":
        """Lightning's, with no data. Classes from outside padless need `trust_code`."""
        stored = saved.module_arguments(checkpoint_path, settings.get("weights_only") is not False)
        if "optimizer" in settings:
            stored["lr"] = None  # another optimizer brings its own rate
        settings = {"weights_only": True, **stored, **settings, "trust_code": trust_code}
        return super().load_from_checkpoint(checkpoint_path, *args, **settings)
