"""What the network reads of a token besides its spelling: feature columns, and a transformer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from padless.batch import UNKNOWN, Batch
from padless.nn.dropout import dropout
from padless.nn.subword_pooling import SubwordPooler
from padless.system.validation import Count, Fraction


class TokenInputs(nn.Module):
    """`mean` and `scale` standardise the transformer's vectors, and are empty if there are none.

    A frozen transformer is data, so its vectors come with the batch. Only one that is being
    fine-tuned is part of the network.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        num_values: Sequence[int],
        mean: Sequence[float],
        scale: Sequence[float],
        transformer: SubwordPooler | None,
        column_size: Count = 32,
        transformer_size: Count = 256,
        transformer_dropout: Fraction = 0.3,
    ) -> None:
        super().__init__()
        self.output_size = len(num_values) * column_size + bool(mean) * transformer_size
        self.columns = nn.ModuleList(_table(rows, column_size) for rows in num_values)
        self.projection = nn.Linear(len(mean), transformer_size) if mean else None
        self.transformer, self.transformer_dropout = transformer, transformer_dropout
        if mean:
            self.register_buffer("mean", torch.tensor(mean))
            self.register_buffer("scale", torch.tensor(scale))

    def forward(self, batch: Batch) -> Tensor:  # -> [tokens, output_size]
        parts = []
        if batch.features is not None:
            parts += [table(ids) for table, ids in zip(self.columns, batch.features.T, strict=True)]
        if self.projection is not None:
            vectors = batch.context
            if self.transformer is not None:
                vectors = self.transformer(batch.windows, batch.num_tokens)
            assert vectors is not None
            vectors = (vectors.to(self.mean.dtype) - self.mean).mul_(self.scale)
            parts.append(self.projection(dropout(vectors, self.transformer_dropout, self.training)))
        return torch.cat(parts, dim=1)


def _table(rows: int, size: int) -> nn.Embedding:
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.5)
    nn.init.zeros_(table.weight[UNKNOWN])  # training may never meet it
    return table
