"""Sending less between the ranks in each step."""

from collections.abc import Iterator
from typing import Any

import lightning as L
from torch import Tensor, nn

LARGE = 200_000  # values in a table; a smaller one is quicker to send whole


class LessTraffic(L.Callback):
    """A batch touches few rows of the word table, so CPU ranks exchange only those.

    NCCL can't reduce sparse gradients, so GPUs exchange the whole table.
    """

    def setup(self, trainer: L.Trainer, module: L.LightningModule, stage: str) -> None:
        # Lightning broadcasts a flag for SIGTERM in each step, and reading it stalls a GPU.
        # `Checkpoints` handles signals itself.
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
        if trainer.world_size > 1 and trainer.strategy.root_device.type == "cpu":
            for table in _tables(module):
                table.sparse = table.weight.numel() >= LARGE

    def on_before_optimizer_step(self, trainer: L.Trainer, module: Any, optimizer: Any) -> None:
        for weight in module.parameters():  # Adam and clipping need dense ones
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()


def zero_loss(network: nn.Module) -> Tensor:
    """A loss that gives each weight a zero gradient, dense or sparse as DDP expects it."""
    sparse = {table.weight for table in _tables(network) if table.sparse}
    parts = [
        nn.functional.embedding(weight.new_zeros(1).long(), weight, sparse=True)
        if weight in sparse
        else weight
        for weight in network.parameters()
    ]
    return 0 * sum(part.sum() for part in parts)  # type: ignore[return-value]


def _tables(module: nn.Module) -> Iterator[nn.Embedding | nn.EmbeddingBag]:
    return (part for part in module.modules() if isinstance(part, nn.Embedding | nn.EmbeddingBag))
