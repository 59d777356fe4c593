"""The tagger's LightningModule: its network, its loss, its scores and its optimizer.

Edit it, or subclass it and name your class as `model._target_`.
"""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor

from padless.batch import Batch
from padless.datamodule import TaggingData
from padless.errors import ConfigError
from padless.tagging.corpus.splits import Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.scoring.split_metrics import SplitMetrics
from padless.tagging.serving.predictions import tagged_sentences
from padless.training import optimizers
from padless.training.base import TaggingBase
from padless.training.hyperparameters import Part, to_hyperparameters
from padless.training.sparse_updates import enable_lazy_adam


class TaggingModule(TaggingBase):
    """Learns a tag for each token. Make one with `for_data`. The base class saves and loads it.

    A part is the name of its YAML file (`"crf"`), a dict of changes to the default's keys
    (`{"hidden_size": 64}`), or your own class, as it is or in a `functools.partial`.

    Args:
        vocabulary: The ids of the words, characters and tags, which size the network.
        embedder, encoder, head, inputs: The parts of the network.
        dropout: The rate of dropout before and after the encoder.
        miss_cost: Above 0, missing an entity costs more than inventing one.
        optimizer, scheduler: Parts too.
        lr: The peak learning rate, if it isn't the optimizer's own.
        lazy_adam: Update only the batch's rows of the embedding tables.
        metrics: More torchmetrics classes to compute, by name.
        seed: Decides the first weights and the dropout.
        reading: How the training file was read, so that a saved model reads others alike.
        trust_code: Allow parts from outside this package.
    """

    padless_task = "tagger"  # This makes train.py pass the tagger's settings, and save a model.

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
        super().__init__(vocabulary, to_hyperparameters(locals(), trust_code), seed is not None)
        self.save_hyperparameters()
        self.network = self.build_network(trust_code)  # see model/network.py
        self.val_metrics = SplitMetrics(vocabulary, self.hparams["metrics"])
        self.test_metrics = SplitMetrics(vocabulary, self.hparams["metrics"])

    @classmethod
    def for_data(cls, data: TaggingData | Split, **settings: Any) -> "TaggingModule":
        """Make a module for the words and tags of a `TaggingData`, or of any training split."""
        if not isinstance(data, TaggingData):
            data = TaggingData(data, val=False)
        module = cls(data.vocabulary, **{"reading": data.reading, **settings})
        module.card.data, module.padding_strategy = data.describe(), data.strategy
        return module

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, `[tokens, tags]`. Several tag columns stand side by side."""
        if (
            not isinstance(batch, Batch)
            or batch.numbering.vocabulary != self.vocabulary.fingerprint
        ):
            raise ConfigError(
                "this batch wasn't encoded with the module's vocabulary. Give TaggingData "
                "vocabulary=module.vocabulary, or your own DataLoader collate_fn=module.collate."
            )
        return self.network(batch)

    def loss(self, batch: Batch) -> Tensor:
        """Return the batch's loss as a sum over its tokens, not as a mean."""
        logits = self(batch)
        return self.network.loss(batch, logits)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return the loss per token. A callback logs whatever this returns as `train/loss`."""
        loss = self.loss(batch)
        return loss * self.loss_weight(batch, batch_idx)  # On one device, that is 1 / tokens.

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        logits = self(batch)
        self.val_metrics.update(self.network, batch, logits)

    def on_validation_epoch_end(self) -> None:
        self.log_scores("val", self.val_metrics.compute())
        self.val_metrics.reset()

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        logits = self(batch)
        self.test_metrics.update(self.network, batch, logits)

    def on_test_epoch_end(self) -> None:
        self.log_scores("test", self.test_metrics.compute())
        self.test_metrics.reset()

    def predict_step(
        self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Tagged]:
        logits = self(batch)
        with torch.autocast(self.device.type, enabled=False):  # Probabilities need fp32.
            return tagged_sentences(batch, logits, self.network, self.vocabulary)

    def configure_optimizers(self) -> Any:
        # Under fp16 a fused optimizer unscales gradients itself, too late for clipping.
        optimizer = optimizers.make_optimizer(self, may_fuse=self.trainer.precision != "16-mixed")
        self.is_lazy = enable_lazy_adam(optimizer, self)
        scheduler = optimizers.make_scheduler(optimizer, self.hparams["scheduler"], self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}
