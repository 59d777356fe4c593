"""The tagger's LightningModule: its training, validation and test steps, and its optimizer.

Edit `TaggingModule` in place, or subclass it and name your class in `model._target_`. The layers
are in model/network.py, and saving and loading are in training/base.py.
"""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor

from padless.batch import Batch
from padless.datamodule import TaggingData
from padless.errors import ConfigError
from padless.tagging.corpus.split_sources import Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.scoring.split_metrics import SplitMetrics
from padless.tagging.serving.torch_predictor import tagged_sentences
from padless.training import optimizers
from padless.training.base import TaggingBase
from padless.training.hyperparameters import Part, to_hyperparameters
from padless.training.sparse_updates import enable_lazy_adam


class TaggingModule(TaggingBase):
    """The LightningModule that learns to predict a tag for each token. Make one with `for_data`.

    `embedder`, `encoder`, `head`, `inputs`, `optimizer` and `scheduler` each accept:

    - the name of a YAML file in their conf/ folder, such as `head="crf"`;
    - a dict of changes to the default, such as `encoder={"hidden_size": 64}`;
    - your own class, or a `functools.partial` of it. Pass the class, and not an instance.

    Args:
        vocabulary: The ids of the words, characters and tags. It sets the sizes of the embedding
            tables and of the output layer.
        embedder: Turns each word into a vector. The default is in conf/model/cnn_lstm.yaml.
        encoder: Gives each token its context: `"lstm"`, `"gru"`, `"cnn"` or `"attention"`.
        head: Computes the logits, the loss and the predicted tags: `"softmax"` or `"crf"`.
        inputs: Embeds feature columns and transformer outputs, if the data has any.
        dropout: The dropout rate before and after the encoder.
        miss_cost: A margin in the loss against tagging an entity's token as `O`. A value above 0
            raises recall, because missing an entity then costs more than a false alarm.
        optimizer: `"adamw"`, `"adam"` or `"sgd"`.
        lr: The peak learning rate. The default is the rate in the optimizer's config.
        lazy_adam: Whether Adam updates only the embedding rows that a batch uses. `"auto"` turns
            this on for Adam and AdamW on a CPU.
        scheduler: The learning-rate schedule: `"linear"`, `"cosine"`, `"constant"`, `"onecycle"`
            or `"plateau"`.
        metrics: Extra torchmetrics classes to compute, keyed by the name to log them under.
        seed: The seed for the initial weights and for dropout. The default is to follow
            PyTorch's global seed.
        reading: The options that the training file was read with. A saved model reads other
            files with the same options. `for_data` fills this in.
        trust_code: Whether to allow classes from outside this package, which can run any code.

    Example:
        >>> import lightning as L
        >>> import padless
        >>> pairs = [(["cats", "eat", "fish"], ["N", "V", "N"])]
        >>> data = padless.TaggingData(pairs, val=False)
        >>> module = padless.TaggingModule.for_data(data, head="crf", encoder={"hidden_size": 8})
        >>> batch = module.collate(pairs)
        >>> module(batch).shape  # the logits of 3 tokens for 2 tags
        torch.Size([3, 2])
        >>> module.loss(batch).shape
        torch.Size([])
        >>> quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        >>> trainer = L.Trainer(max_epochs=1, accelerator="cpu", **quiet)
        >>> trainer.fit(module, data)
        >>> trainer.save_checkpoint("last.ckpt")
        >>> module = padless.TaggingModule.load_from_checkpoint("last.ckpt")
        >>> module.save("model")  # the folder that `padless.load` opens
    """

    # This tells train.py to pass the tagger's config to this class, and to save a model/ folder.
    padless_task = "tagger"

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
        # The arguments become plain dicts and numbers in `self.hparams`, so that a checkpoint can
        # store them without pickling any class.
        super().__init__(vocabulary, to_hyperparameters(locals(), trust_code), seed is not None)
        self.save_hyperparameters()
        self.network = self.build_network(trust_code)  # The layers: see model/network.py.
        self.val_metrics = SplitMetrics(vocabulary, self.hparams["metrics"])
        self.test_metrics = SplitMetrics(vocabulary, self.hparams["metrics"])

    @classmethod
    def for_data(cls, data: TaggingData | Split, **settings: Any) -> "TaggingModule":
        """Create an untrained module with the vocabulary of the training data.

        Args:
            data: A `TaggingData`, or a training split: a path, or `(tokens, tags)` pairs.
            **settings: Keyword arguments for the constructor, such as `head="crf"`.

        Returns:
            The new module.
        """
        if not isinstance(data, TaggingData):
            data = TaggingData(data, val=False)
        module = cls(data.vocabulary, **{"reading": data.reading, **settings})
        module.card.data = data.describe()
        module.padding_strategy = data.strategy
        return module

    def forward(self, batch: Batch) -> Tensor:
        """Run the network on a batch.

        Args:
            batch: A batch that was encoded with this module's vocabulary.

        Returns:
            The logits, `[tokens, tags]`. With several tag columns, their logits are concatenated.

        Raises:
            ConfigError: If the batch was encoded with a different vocabulary.
        """
        if (
            not isinstance(batch, Batch)
            or batch.numbering.vocabulary != self.vocabulary.fingerprint
        ):
            raise ConfigError(
                "this batch wasn't encoded with the module's vocabulary. Pass "
                "vocabulary=module.vocabulary to TaggingData, or collate_fn=module.collate to "
                "your own DataLoader."
            )
        return self.network(batch)

    def loss(self, batch: Batch) -> Tensor:
        """Compute the training loss. Override this method to add a loss term.

        Args:
            batch: A batch with gold tags.

        Returns:
            The loss summed over the batch's tokens. `training_step` turns the sum into a mean.
        """
        logits = self(batch)
        return self.network.loss(batch, logits)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Compute the loss that Lightning backpropagates. A callback logs it as `train/loss`.

        Args:
            batch: A training batch.
            batch_idx: The batch's index in the epoch.

        Returns:
            The loss per token.
        """
        loss = self.loss(batch)
        # On one device and without gradient accumulation, this weight is 1 / batch.num_tokens.
        return loss * self.loss_weight(batch, batch_idx)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        """Add a batch's loss and predictions to the validation metrics.

        Args:
            batch: A validation batch.
            batch_idx: The batch's index in the split.
        """
        logits = self(batch)
        self.val_metrics.update(self.network, batch, logits)

    def on_validation_epoch_end(self) -> None:
        """Log the metrics of the whole validation split, such as `val/loss` and `val/score`."""
        self.log_scores("val", self.val_metrics.compute())
        self.val_metrics.reset()

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        """Add a batch's loss and predictions to the test metrics.

        Args:
            batch: A test batch.
            batch_idx: The batch's index in the split.
        """
        logits = self(batch)
        self.test_metrics.update(self.network, batch, logits)

    def on_test_epoch_end(self) -> None:
        """Log the metrics of the whole test split, such as `test/loss` and `test/score`."""
        self.log_scores("test", self.test_metrics.compute())
        self.test_metrics.reset()

    def predict_step(
        self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Tagged]:
        """Tag a batch for `trainer.predict`.

        Args:
            batch: A batch, with or without gold tags.
            batch_idx: Unused. Lightning passes it.
            dataloader_idx: Unused. Lightning passes it if there are several loaders.

        Returns:
            A `Tagged` for each sentence, with its predicted tags and their probabilities.
        """
        logits = self(batch)
        with torch.autocast(self.device.type, enabled=False):  # Probabilities need fp32.
            return tagged_sentences(batch, logits, self.network, self.vocabulary)

    def configure_optimizers(self) -> Any:
        """Create the optimizer and the learning-rate scheduler from `self.hparams`."""
        # With fp16 loss scaling, a fused optimizer unscales the gradients inside its own step,
        # which is too late for gradient clipping. So fusing is off in that case.
        optimizer = optimizers.make_optimizer(self, may_fuse=self.trainer.precision != "16-mixed")
        self.is_lazy = enable_lazy_adam(optimizer, self)
        scheduler = optimizers.make_scheduler(optimizer, self.hparams["scheduler"], self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}
