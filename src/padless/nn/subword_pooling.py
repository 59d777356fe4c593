"""Running a Hugging Face encoder on subwords, and pooling its states into one vector per token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from padless.nn.tensor_dataclass import TensorDataclass


@dataclass
class SubwordBatch(TensorDataclass):
    """A padded batch of subword ids. A row is a sentence, or a sliding window over a long one.

    The last three fields list the subwords to pool. They leave out padding, special tokens, and
    subwords that take their vector from an overlapping window.
    """

    ids: Tensor  # [rows, longest]
    mask: Tensor  # [rows, longest]: the attention mask, with 0 for padding
    positions: Tensor  # [subwords]: each subword's position in `ids.flatten()`
    tokens: Tensor  # [subwords]: the index of the token that each subword belongs to
    pooling_weights: Tensor  # [subwords]: 1 / the number of subwords in that token


class SubwordPooler(nn.Module):
    """Wraps a Hugging Face encoder, and gives each token the mean of its subwords' vectors.

    The encoder's layers are split into `layer_groups` consecutive groups. A subword's vector is
    the mean hidden state of each group, concatenated.
    """

    def __init__(self, model: Any, layer_groups: int) -> None:
        super().__init__()
        self.model = model
        self.layer_groups = layer_groups
        self.output_size = layer_groups * model.config.hidden_size

    def forward(self, batches: Sequence[SubwordBatch], num_tokens: int) -> Tensor:
        """Return `[num_tokens, output_size]`. A token's subwords may be in several batches."""
        vectors = torch.zeros(num_tokens, self.output_size, device=self.model.device)
        for batch in batches:
            weighted = self._subword_vectors(batch) * batch.pooling_weights.unsqueeze(1)
            vectors.index_add_(0, batch.tokens, weighted.to(vectors.dtype))
        return vectors

    def _subword_vectors(self, batch: SubwordBatch) -> Tensor:  # -> [subwords, output_size]
        layers = self.model(
            input_ids=batch.ids,
            attention_mask=batch.mask,
            output_hidden_states=True,
            return_dict=True,
        ).hidden_states
        by_layer = [layer.flatten(0, 1).index_select(0, batch.positions) for layer in layers]
        # Normalize each layer's states: in some models the upper layers are so large that they
        # would dominate the mean, and overflow fp16. `states` is [subwords, layers, hidden].
        states = F.layer_norm(torch.stack(by_layer, 1), by_layer[0].shape[1:])
        return torch.cat([group.mean(1) for group in states.tensor_split(self.layer_groups, 1)], 1)
