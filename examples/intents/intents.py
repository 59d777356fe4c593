"""A subclass of the tagger that also predicts a label for each sentence: a command's intent.

    python train.py --config-dir examples/intents experiment=intents

It overrides `loss`, reads the encoder's output with `network.encode`, and finds each sentence's
label with `batch.sentence_ids`.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics import MeanMetric

import padless

SAMPLE = Path(__file__).with_name("sample")  # invented commands, model-labelled
FOLDERS = {"train": "train", "val": "dev", "test": "test"}


class IntentData(padless.TaggingData):
    """Each split's folder has three files with a line for each sentence: seq.in, seq.out, label."""

    def __init__(self, folder: str | None = None, **settings: Any) -> None:
        root = Path(folder or SAMPLE).expanduser()
        for split, name in FOLDERS.items():
            if settings.get(split):
                raise padless.ConfigError(f"data.{split} isn't used here. Set data.folder instead.")
            if not (root / name / "label").is_file():
                raise padless.ConfigError(f"data.folder must contain the file {name}/label")
            settings[split] = root / name / "seq.in"
            settings[f"{split}_tags"] = root / name / "seq.out"
        super().__init__(**settings)

        files = {split: root / name / "label" for split, name in FOLDERS.items()}
        labels = {split: files[split].read_text("utf-8-sig").split() for split in files}
        for split, file in files.items():
            sentences = list(padless.read(settings[split], tags_file=settings[f"{split}_tags"]))
            if len(labels[split]) != len(sentences):
                cause = f"expected a one-word label for each sentence, {len(sentences)} in all"
                raise padless.DataError(file, None, cause)
        self.intents = sorted(set(labels["train"]))
        ids = {intent: number for number, intent in enumerate(self.intents)}
        # An intent that training never saw gets -1, and so counts as a mistake.
        self.labels = {s: torch.tensor([ids.get(name, -1) for name in labels[s]]) for s in labels}


class IntentTagger(padless.TaggingModule):
    """Predicts tags and an intent from one encoder.

    In the loss, a sentence's intent counts as much as `intent_weight` tokens.
    """

    # Nothing in this class reads a gradient, so the embedding gradients can stay sparse.
    takes_sparse_gradients = True

    def __init__(
        self,
        vocabulary: padless.Vocabulary,
        intents: list[str],
        intent_weight: float,
        **settings: Any,
    ) -> None:
        super().__init__(vocabulary, **settings)
        self.save_hyperparameters()
        self.intents, self.intent_weight = intents, intent_weight
        encoder: Any = self.network.encoder
        self.intent_head = nn.Linear(encoder.output_size, len(intents))
        self.val_intents, self.test_intents = MeanMetric(), MeanMetric()

    @classmethod
    def for_data(cls, data: Any, **settings: Any) -> padless.TaggingModule:
        return super().for_data(data, intents=data.intents, **settings)

    def intent_logits(self, hidden: Tensor, batch: padless.Batch) -> Tensor:
        """From `[tokens, width]` to `[sentences, intents]`, by the mean over each sentence."""
        lengths = batch.lengths.to(hidden.device)
        return self.intent_head(torch.segment_reduce(hidden, "mean", lengths=lengths))

    def gold_intents(self, split: str, batch: padless.Batch) -> Tensor:
        data: IntentData = self.trainer.datamodule  # type: ignore[attr-defined]
        return data.labels[split][batch.sentence_ids].to(self.device)

    def loss(self, batch: padless.Batch) -> Tensor:
        hidden = self.network.encode(batch)
        slot_loss = self.network.loss(batch, self.network.head(hidden))
        logits, gold = self.intent_logits(hidden, batch), self.gold_intents("train", batch)
        return slot_loss + self.intent_weight * F.cross_entropy(logits, gold, reduction="sum")

    def validation_step(self, batch: padless.Batch, batch_idx: int) -> None:
        super().validation_step(batch, batch_idx)
        self._score_intents("val", self.val_intents, batch)

    def test_step(self, batch: padless.Batch, batch_idx: int) -> None:
        super().test_step(batch, batch_idx)
        self._score_intents("test", self.test_intents, batch)

    def _score_intents(self, split: str, accuracy: MeanMetric, batch: padless.Batch) -> None:
        predicted = self.intent_logits(self.network.encode(batch), batch).argmax(1)
        accuracy.update((predicted == self.gold_intents(split, batch)).float())

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        self.log("val/intent_accuracy", self.val_intents)

    def on_test_epoch_end(self) -> None:
        super().on_test_epoch_end()
        self.log("test/intent_accuracy", self.test_intents)

    @torch.no_grad()
    def predict_intents(self, sentences: list[list[str]]) -> list[str]:
        """Return the intent of each sentence.

        Get the module with `IntentTagger.load_from_checkpoint("RUN/checkpoints/best.ckpt").eval()`.
        """
        batch = self.collate(sentences).to(self.device)
        best = self.intent_logits(self.network.encode(batch), batch).argmax(1)
        return [self.intents[number] for number in best.tolist()]
