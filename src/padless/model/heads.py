"""Heads score each token's tags, and turn those scores into a loss or an answer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from padless.nn import crf
from padless.nn.packing import Packing


class Softmax(nn.Module):
    """Scores each token by itself. A new head extends this one.

    `legal[a + 1, b + 1]` says that tag `b` may follow tag `a`, with 0 for the sentence's edge.
    It is None when anything goes. A head whose `__init__` takes `tag_names` gets those too.
    """

    legal: Tensor | None

    def __init__(self, input_size: int, num_tags: int, legal: Tensor | None) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, num_tags)
        self.register_buffer("legal", legal, persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:  # -> [tokens, tags]
        scores = self.linear(hidden)
        return scores.to(torch.promote_types(scores.dtype, torch.float32))  # never half precision

    def loss(self, scores: Tensor, tags: Tensor, packing: Packing) -> Tensor:
        """The sum, not the mean: only the trainer knows how many tokens all the ranks have."""
        return F.cross_entropy(scores, tags, reduction="sum")

    def transitions(self) -> Tensor | None:
        """The score of each move from tag to tag, or None if tags are independent."""
        return None if self.legal is None else torch.where(self.legal, 0.0, -torch.inf)

    def decode(self, scores: Tensor, packing: Packing) -> Tensor:  # -> [tokens]
        transitions = self.transitions()
        if transitions is None:
            return scores.argmax(1)
        return crf.viterbi(scores, transitions, packing)


class CRF(Softmax):
    """Scores whole sequences, and so learns which tags follow which."""

    def __init__(self, input_size: int, num_tags: int, legal: Tensor | None) -> None:
        super().__init__(input_size, num_tags, legal)
        self.moves = nn.Parameter(torch.zeros(num_tags + 1, num_tags + 1))

    def loss(self, scores: Tensor, tags: Tensor, packing: Packing) -> Tensor:
        return crf.negative_log_likelihood(scores, self.transitions(), tags, packing)

    def transitions(self) -> Tensor:
        return crf.masked_transitions(self.moves, self.legal)


class Heads(nn.ModuleList):
    """A head for each of several tag columns. `tagsets` has each column's `TagSet`."""

    def __init__(self, heads: Sequence[Softmax], tagsets: Sequence[Any]) -> None:
        super().__init__(heads)
        self.num_tags = [len(tags) for tags in tagsets]
        self.has_entities = [tags.has_entities for tags in tagsets]

    def forward(self, hidden: Tensor) -> Tensor:  # -> [tokens, the tags of all columns]
        return torch.cat([head(hidden) for head in self], dim=1)
