"""The tagger's network: an embedder, an encoder, and a head for each tag column."""

import torch
from torch import Tensor, nn

from padless.batch import Batch
from padless.model.heads import Heads, Softmax
from padless.nn.dropout import dropout
from padless.nn.packing import Packing


class Network(nn.Module):
    """Training calls `loss`. Validation and tagging call `predict`. Both start with `forward`."""

    def __init__(
        self,
        embedder: nn.Module,
        encoder: nn.Module,
        head: Softmax | Heads,
        dropout: float,
        miss_cost: float = 0.0,
        inputs: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.embedder, self.encoder, self.head = embedder, encoder, head
        self.inputs = inputs  # only with feature columns or a transformer
        self.dropout, self.miss_cost = dropout, float(miss_cost)

    @property
    def heads(self) -> list[Softmax]:
        """The head of each tag column."""
        return list(self.head) if isinstance(self.head, Heads) else [self.head]  # type: ignore[arg-type]

    def encode(self, batch: Batch) -> Tensor:
        """Return each token's vector in its context, `[tokens, width]`, as the head gets it."""
        words = self._drop(self.embedder(batch.words))  # [distinct words, width]
        rows = batch.rows  # [tokens]: token i is words[rows[i]]
        if self.inputs is not None:  # These differ from token to token, so each needs its own row.
            words = torch.cat([words.index_select(0, rows), self._drop(self.inputs(batch))], dim=1)
            rows = torch.arange(len(words), device=words.device)
        return self._drop(self.encoder(words, rows, batch.plan))

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, `[tokens, tags]`. Several tag columns stand side by side."""
        return self.head(self.encode(batch))

    def loss(self, batch: Batch, logits: Tensor | None = None) -> Tensor:
        """Return the loss, summed over tokens and tag columns. Pass `logits` if you have them."""
        columns = self.split(self(batch) if logits is None else logits)
        first, *others = (
            self.column_loss(column, columns[column], targets.tags, batch.plan.packing)
            for column, targets in enumerate(batch.targets)
        )
        return sum(others, first)

    def column_loss(self, column: int, logits: Tensor, tags: Tensor, packing: Packing) -> Tensor:
        """Return one tag column's summed loss. Validation reports this as `val/loss`."""
        has_entities = not isinstance(self.head, Heads) or self.head.has_entities[column]
        if self.miss_cost and has_entities:
            # Inside an entity, O (tag 0) gets a head start that the right tag must learn to beat.
            logits = logits.clone()
            logits[:, 0] += self.miss_cost * (tags != 0)
        return self.heads[column].loss(logits, tags, packing)

    def predict(self, batch: Batch, logits: Tensor | None = None) -> Tensor:
        """Return the best tag ids: `[tokens]`, or `[tokens, columns]` for several tag columns."""
        columns = zip(
            self.heads, self.split(self(batch) if logits is None else logits), strict=True
        )
        tags = [head.decode(own, batch.plan.packing) for head, own in columns]
        return torch.stack(tags, dim=1).squeeze(1)

    def split(self, logits: Tensor) -> list[Tensor]:
        """Cut the logits into those of each tag column."""
        if not isinstance(self.head, Heads):
            return [logits]
        return [column.contiguous() for column in logits.split(self.head.num_tags, dim=1)]

    def _drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout, self.training)
