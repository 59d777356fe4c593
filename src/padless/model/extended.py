"""The network with inputs for each token, or with several tag columns, or both."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from padless.batch import Batch
from padless.model.heads import Softmax
from padless.model.network import Network
from padless.nn.packing import Packing


class Heads(nn.ModuleList):
    """A head for each tag column. Their scores stand side by side."""

    def __init__(
        self, heads: Iterable[Softmax], num_tags: Sequence[int], has_entities: Sequence[bool]
    ) -> None:
        super().__init__(heads)
        self.num_tags, self.has_entities = list(num_tags), list(has_entities)

    def forward(self, hidden: Tensor) -> Tensor:  # -> [tokens, the tags of all columns]
        return torch.cat([head(hidden) for head in self], dim=1)


class Extended(Network):
    """With several tag columns, tags are `[tokens, columns]`, and the loss is their sum."""

    def __init__(self, inputs: nn.Module | None, *parts: Any) -> None:
        super().__init__(*parts)
        self.inputs = inputs

    def forward(self, batch: Batch) -> Tensor:
        if self.inputs is None:
            return super().forward(batch)
        words = self._drop(self.embedder(batch.words)).index_select(0, batch.rows)
        tokens = torch.cat([words, self._drop(self.inputs(batch))], dim=1)  # [tokens, width]
        each_token = torch.arange(len(tokens), device=tokens.device)  # no two share a row now
        return self.head(self._drop(self.encoder(tokens, each_token, batch.plan)))

    def loss(self, batch: Batch) -> Tensor:
        return self.loss_of(self(batch), batch.all_tags, batch.plan.packing)

    def loss_of(self, scores: Tensor, tags: Tensor, packing: Packing) -> Tensor:
        if not isinstance(self.head, Heads):
            return super().loss_of(scores, tags, packing)
        columns = zip(by_column(self, scores), tags.T.contiguous(), strict=True)
        return torch.stack([one.loss_of(own, gold, packing) for (one, own), gold in columns]).sum()

    def predict(self, batch: Batch) -> Tensor:
        columns = by_column(self, self(batch))
        tags = [one.head.decode(scores, batch.plan.packing) for one, scores in columns]
        return torch.stack(tags, dim=1).squeeze(1)


def by_column(network: Network, scores: Tensor) -> list[tuple[Network, Tensor]]:
    """For each tag column: the network with that column's head alone, and that head's scores."""
    heads: Any = network.head
    if not isinstance(heads, Heads):
        return [(network, scores)]
    columns = []
    each = zip(heads_of(network), heads.has_entities, scores.split(heads.num_tags, 1), strict=True)
    for head, has_entities, own in each:
        miss_cost = network.miss_cost if has_entities else 0.0
        alone = Network(network.embedder, network.encoder, head, network.dropout, miss_cost)
        columns.append((alone, own.contiguous()))
    return columns


def heads_of(network: Network) -> list[Any]:
    head: Any = network.head
    return list(head) if isinstance(head, Heads) else [head]
