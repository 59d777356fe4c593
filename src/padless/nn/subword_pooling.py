"""From the subwords that a Hugging Face encoder reads to a vector for each token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from padless.nn.tensor_dataclass import TensorDataclass


@dataclass
class SubwordBatch(TensorDataclass):
    """A rectangle of subwords. A row is a sentence, or a stretch of one that is too long."""

    ids: Tensor  # [rows, longest]
    mask: Tensor  # [rows, longest]: 0 for padding
    cells: Tensor  # [subwords]: the cells that count, in the flattened rectangle
    tokens: Tensor  # [subwords]: the token that each is part of
    shares: Tensor  # [subwords]: 1 / that token's subwords


class SubwordPooler(nn.Module):
    """A token's vector is the mean of its subwords, in each of a few groups of layers."""

    def __init__(self, model: Any, layer_groups: int) -> None:
        super().__init__()
        self.model, self.layer_groups = model, layer_groups
        self.output_size = layer_groups * model.config.hidden_size

    def forward(self, rectangles: Sequence[SubwordBatch], num_tokens: int) -> Tensor:
        vectors = torch.zeros(num_tokens, self.output_size, device=self.model.device)
        for windows in rectangles:
            subwords = self._subwords(windows) * windows.shares.unsqueeze(1)
            vectors.index_add_(0, windows.tokens, subwords.to(vectors.dtype))
        return vectors  # [tokens, output_size]

    def _subwords(self, windows: SubwordBatch) -> Tensor:
        layers = self.model(
            input_ids=windows.ids,
            attention_mask=windows.mask,
            output_hidden_states=True,
            return_dict=True,
        ).hidden_states
        kept = [layer.flatten(0, 1).index_select(0, windows.cells) for layer in layers]
        # In some models the upper layers would drown out the others, and overflow fp16.
        states = F.layer_norm(torch.stack(kept, 1), kept[0].shape[1:])  # [subwords, layers, width]
        return torch.cat([group.mean(1) for group in states.tensor_split(self.layer_groups, 1)], 1)
