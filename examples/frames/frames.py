"""A task of your own: a label for each frame of a sequence of floats, as in speech or sensor data.

    python train.py --config-dir examples/frames experiment=frames

These are plain Lightning classes. From padless they use only the loader, the LSTM, and
the strategy (pad, mask or pack) that the config passes in.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import lightning as L
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchmetrics.classification import MulticlassAccuracy

import padless


class Frames(NamedTuple):
    """A batch with no padding: the first sequence's frames, then the second's, and so on."""

    values: Tensor  # [frames, num_features]
    labels: Tensor  # [frames]
    plan: padless.Plan  # It knows the lengths, and runs an RNN under the chosen strategy.


def collate(strategy: Any, items: list[tuple[Tensor, Tensor]]) -> Frames:
    """Join the sequences end to end, and let the strategy plan how the LSTM will read them."""
    values, labels = zip(*items, strict=True)
    lengths = torch.tensor([len(sequence) for sequence in labels])
    return Frames(torch.cat(values), torch.cat(labels), strategy.plan(lengths))


class FrameData(L.LightningDataModule):
    """Made-up sequences, each a few segments of one class. Noise hides a single frame's class."""

    num_features, num_classes = 8, 4

    def __init__(self, strategy: Any, size: int, max_frames: int, num_workers: int = 0) -> None:
        super().__init__()
        self.strategy, self.size = strategy, size
        self.max_frames, self.num_workers = max_frames, num_workers

    def setup(self, stage: str) -> None:
        # A fixed seed gives every run and every rank the same data.
        generator = torch.Generator().manual_seed(0)
        sizes = {"train": self.size, "val": self.size // 4, "test": self.size // 4}
        self.splits = {
            name: [self._sequence(generator) for _ in range(sizes[name])] for name in sizes
        }

    def _sequence(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        segments = int(torch.randint(1, 9, (), generator=generator))
        classes = torch.randint(self.num_classes, (segments,), generator=generator)
        labels = classes.repeat_interleave(torch.randint(5, 20, (segments,), generator=generator))
        noise = torch.randn(len(labels), self.num_features, generator=generator)
        return F.one_hot(labels, self.num_features) + noise, labels

    def _loader(self, split: str) -> DataLoader:
        return padless.bucketed_loader(
            self.splits[split],
            lengths=[len(labels) for _, labels in self.splits[split]],
            max_tokens=self.max_frames,
            shuffle=split == "train",
            collate_fn=partial(collate, self.strategy),
            num_workers=self.num_workers,
        )

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")


class FrameLabeller(L.LightningModule):
    """A BiLSTM and a linear layer that predict the class of each frame."""

    def __init__(
        self, num_features: int, num_classes: int, hidden_size: int, optimizer: Callable[..., Any]
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="optimizer")
        self.make_optimizer = optimizer
        self.lstm = padless.nn.LSTM(num_features, hidden_size, bidirectional=True)
        self.output = nn.Linear(2 * hidden_size, num_classes)
        self.val_accuracy = MulticlassAccuracy(num_classes, average="micro")
        self.test_accuracy = MulticlassAccuracy(num_classes, average="micro")

    @classmethod
    def for_data(cls, data: FrameData, **settings: Any) -> "FrameLabeller":
        """train.py builds the module through this, so the config needn't hold the data's sizes."""
        return cls(data.num_features, data.num_classes, **settings)

    def forward(self, batch: Frames) -> Tensor:
        """Return the logits, `[frames, num_classes]`."""
        return self.output(batch.plan.run(self.lstm, batch.values))

    def training_step(self, batch: Frames, batch_idx: int) -> Tensor:
        loss = F.cross_entropy(self(batch), batch.labels)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Frames, batch_idx: int) -> None:
        self._score("val", self.val_accuracy, batch)

    def test_step(self, batch: Frames, batch_idx: int) -> None:
        self._score("test", self.test_accuracy, batch)

    def _score(self, split: str, accuracy: MulticlassAccuracy, batch: Frames) -> None:
        logits = self(batch)
        accuracy.update(logits, batch.labels)
        loss = F.cross_entropy(logits, batch.labels)
        scores: dict[str, Any] = {f"{split}/loss": loss, f"{split}/accuracy": accuracy}
        self.log_dict(scores, batch_size=len(logits), sync_dist=True)

    def configure_optimizers(self) -> Any:
        return self.make_optimizer(self.parameters())
