"""Encoders, which turn word vectors into token vectors that depend on the whole sentence.

Any `nn.Module` can be an encoder if it takes an `input_size` argument, has an `output_size`
attribute, and has a `forward` with the same signature as `Recurrent.forward`.
"""

import torch
from torch import Tensor, nn

from padless.nn.dropout import dropout
from padless.nn.gru import GRU
from padless.nn.lstm import LSTM
from padless.strategies import Plan
from padless.system.validation import Fraction, PositiveInt


class Recurrent(nn.Module):
    """A stack of bidirectional RNN layers. Subclass it, and set `layer_type` to an RNN class.

    Args:
        input_size: The size of each input vector.
        hidden_size: The hidden size of each direction. `output_size` is twice this.
        num_layers: The number of bidirectional layers.
        dropout: The dropout rate between layers.

    Example:
        >>> import torch
        >>> import padless
        >>> from padless.strategies import Pack
        >>> class BiRNN(padless.Recurrent):
        ...     layer_type = torch.nn.RNN
        >>> encoder = BiRNN(input_size=4, hidden_size=8)
        >>> words = torch.randn(3, 4)  # 3 distinct words
        >>> rows = torch.tensor([0, 1, 2, 1, 0])  # 5 tokens
        >>> encoder(words, rows, Pack().plan(torch.tensor([2, 3]))).shape
        torch.Size([5, 16])
    """

    layer_type: type[nn.LSTM | nn.GRU | nn.RNN]

    def __init__(
        self,
        input_size: int,
        hidden_size: PositiveInt = 200,
        num_layers: PositiveInt = 1,
        dropout: Fraction = 0.33,
    ) -> None:
        super().__init__()
        self.output_size = 2 * hidden_size
        self.dropout = dropout
        input_sizes = [input_size] + [self.output_size] * (num_layers - 1)
        self.layers = nn.ModuleList(
            self.layer_type(size, hidden_size, bidirectional=True) for size in input_sizes
        )

    def forward(self, words: Tensor, rows: Tensor, plan: Plan) -> Tensor:
        """Encode the sentences of a batch.

        Args:
            words: `[distinct words, input_size]`: the input vectors.
            rows: `[tokens]`: the input of token `i` is `words[rows[i]]`.
            plan: `batch.plan`, which has the sentence lengths, and pads, masks or packs.

        Returns:
            `[tokens, output_size]`, sentence after sentence, with no padding.
        """
        first_layer, *later_layers = self.layers
        hidden = plan.run(first_layer, words, rows)
        for layer in later_layers:
            # After the first layer, each token has its own row.
            rows = torch.arange(len(hidden), device=hidden.device)
            hidden = plan.run(layer, dropout(hidden, self.dropout, self.training), rows)
        return hidden


class BiLSTM(Recurrent):
    """A bidirectional LSTM encoder, which is the default. Its layers are `padless.nn.LSTM`.

    Args:
        input_size: The size of each input vector.
        hidden_size: The hidden size of each direction. `output_size` is twice this.
        num_layers: The number of bidirectional layers.
        dropout: The dropout rate between layers.

    Example:
        >>> from padless.model.encoder import BiLSTM
        >>> BiLSTM(input_size=4, hidden_size=8).output_size
        16
    """

    layer_type = LSTM


class BiGRU(Recurrent):
    """A bidirectional GRU encoder. Its layers are `padless.nn.GRU`.

    Args:
        input_size: The size of each input vector.
        hidden_size: The hidden size of each direction. `output_size` is twice this.
        num_layers: The number of bidirectional layers.
        dropout: The dropout rate between layers.

    Example:
        >>> from padless.model.encoder import BiGRU
        >>> BiGRU(input_size=4, hidden_size=8).output_size
        16
    """

    layer_type = GRU
