"""The network's optional per-token inputs: feature columns and a transformer's output vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from padless.batch import UNKNOWN, Batch
from padless.nn.dropout import dropout
from padless.nn.subword_pooling import SubwordPooler
from padless.system.validation import Fraction, PositiveInt


class TokenInputs(nn.Module):
    """Embeds feature columns, such as POS tags, and projects a transformer's output vectors.

    A frozen transformer runs outside the network, and its vectors arrive in `batch.context`. Only
    a transformer that is being fine-tuned is a submodule. The first four arguments come from the
    vocabulary, and the rest from the config.

    Args:
        num_values: The number of ids in each feature column, including the id for unknown values.
        mean: Subtracted from the transformer's vectors. It is empty if there is no transformer.
        scale: Multiplies the vectors after that, to standardize them. It is empty if `mean` is.
        transformer: The transformer to fine-tune, or None if it is frozen or absent.
        column_size: The size of each feature column's embedding.
        transformer_size: The size that the transformer's vectors are projected to.
        transformer_dropout: The dropout rate on the transformer's vectors.

    Example:
        >>> import torch
        >>> import padless
        >>> from padless.model.inputs import TokenInputs
        >>> module = padless.TaggingModule.for_data([(["Ada", "sings"], ["B-PER", "O"])])
        >>> batch = module.collate([["Ada", "sings"]])
        >>> batch.features = torch.tensor([[1], [4]])  # one feature column
        >>> inputs = TokenInputs([5], mean=(), scale=(), transformer=None, column_size=8)
        >>> inputs(batch).shape
        torch.Size([2, 8])
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        num_values: Sequence[int],
        mean: Sequence[float],
        scale: Sequence[float],
        transformer: SubwordPooler | None,
        column_size: PositiveInt = 32,
        transformer_size: PositiveInt = 256,
        transformer_dropout: Fraction = 0.3,
    ) -> None:
        super().__init__()
        self.output_size = len(num_values) * column_size + (transformer_size if mean else 0)
        self.columns = nn.ModuleList(_column_embedding(count, column_size) for count in num_values)
        self.projection = nn.Linear(len(mean), transformer_size) if mean else None
        self.transformer = transformer
        self.transformer_dropout = transformer_dropout
        if mean:
            self.register_buffer("mean", torch.tensor(mean))
            self.register_buffer("scale", torch.tensor(scale))

    def forward(self, batch: Batch) -> Tensor:
        """Compute the extra input vector of each token.

        Args:
            batch: A batch with the `features`, `context` or `windows` that this module needs.

        Returns:
            `[tokens, output_size]`.
        """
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


def _column_embedding(num_values: int, size: int) -> nn.Embedding:
    """Return the initialized embedding table of one feature column."""
    table = nn.Embedding(num_values, size)
    nn.init.normal_(table.weight, std=0.5)
    # Training may never update the row for unknown values, so that row must not be random.
    nn.init.zeros_(table.weight[UNKNOWN])
    return table
