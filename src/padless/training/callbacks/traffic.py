"""Sending less between the ranks in each step."""

from typing import Any

import lightning as L
from torch import nn

LARGE = 200_000  # values in a table; a smaller one is quicker to send whole


class LessTraffic(L.Callback):
    """A batch touches few rows of the word table, so CPU ranks exchange only those.

    NCCL can't reduce sparse gradients, so GPUs exchange the whole table.
    """

    def setup(self, trainer: L.Trainer, module: L.LightningModule, stage: str) -> None:
        if trainer.world_size > 1 and trainer.strategy.root_device.type == "cpu":
            for table in module.modules():
                if isinstance(table, nn.Embedding | nn.EmbeddingBag):
                    table.sparse = table.weight.numel() >= LARGE

    def on_before_optimizer_step(self, trainer: L.Trainer, module: Any, optimizer: Any) -> None:
        for weight in module.parameters():  # Adam and clipping need dense ones
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()
