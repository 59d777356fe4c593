"""The whole tagger: embedder, encoder, head."""

from torch import Tensor, nn

from padless.batch import Batch
from padless.model.heads import Softmax
from padless.nn.dropout import dropout
from padless.nn.packing import Packing


class Network(nn.Module):
    def __init__(
        self,
        embedder: nn.Module,
        encoder: nn.Module,
        head: Softmax,
        dropout: float,
        miss_cost: float = 0.0,
    ) -> None:
        super().__init__()
        self.embedder, self.encoder, self.head = embedder, encoder, head
        self.dropout, self.miss_cost = dropout, float(miss_cost)

    def forward(self, batch: Batch) -> Tensor:
        words = self._drop(self.embedder(batch.words))  # [distinct words, width]
        hidden = self._drop(self.encoder(words, batch.rows, batch.plan))  # [tokens, width]
        return self.head(hidden)  # [tokens, tags]

    def loss(self, batch: Batch) -> Tensor:
        """The loss summed over the batch's tokens."""
        return self.loss_of(self(batch), batch.tags, batch.plan.packing)

    def loss_of(self, scores: Tensor, tags: Tensor, packing: Packing) -> Tensor:
        if self.miss_cost:
            # Inside an entity, O (tag 0) gets a head start that the right tag must learn to beat.
            scores = scores.clone()
            scores[:, 0] += self.miss_cost * (tags != 0)
        return self.head.loss(scores, tags, packing)

    def predict(self, batch: Batch) -> Tensor:
        """The best tag of each token, `[tokens]`."""
        return self.head.decode(self(batch), batch.plan.packing)

    def _drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout, self.training)
