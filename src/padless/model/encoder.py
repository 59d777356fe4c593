"""Encoders give each token its context.

An encoder takes `input_size`, reports `output_size`, and is called as `Recurrent.forward` is.
"""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from padless.nn.dropout import dropout
from padless.nn.lstm import LSTM
from padless.strategies import Plan
from padless.system.validation import Count, Fraction


class Recurrent(nn.Module):
    """A stack of bidirectional layers. The plan decides whether they pad, mask or pack."""

    layer_type: type[nn.LSTM | nn.GRU | nn.RNN]

    def __init__(
        self,
        input_size: int,
        hidden_size: Count = 200,
        num_layers: Count = 1,
        dropout: Fraction = 0.33,
    ) -> None:
        super().__init__()
        self.output_size = 2 * hidden_size
        self.dropout = dropout
        sizes = [input_size] + [self.output_size] * (num_layers - 1)
        self.layers = nn.ModuleList(
            self.layer_type(size, hidden_size, bidirectional=True) for size in sizes
        )

    def forward(self, words: Tensor, rows: Tensor, plan: Plan) -> Tensor:
        """Token `i` is `words[rows[i]]`. Returns `[tokens, output_size]`."""
        first, *others = cast(Iterable[nn.RNNBase], self.layers)
        hidden = plan.run(first, words, rows)
        for layer in others:
            each_token = torch.arange(len(hidden), device=hidden.device)
            hidden = plan.run(layer, dropout(hidden, self.dropout, self.training), each_token)
        return hidden


class BiLSTM(Recurrent):
    layer_type = LSTM


class BiGRU(Recurrent):
    layer_type = nn.GRU
