"""A convolutional encoder: `model/encoder=cnn`. Copy this file to start one of your own."""

from torch import Tensor, nn

from padless.nn.conv import Conv1d
from padless.nn.dropout import dropout
from padless.strategies import Plan
from padless.system.validation import Fraction, PositiveInt


class DilatedCNN(nn.Module):
    """A stack of residual convolutions, whose dilation lets each layer see further than the last.

    Args:
        input_size: The size of each input vector.
        hidden_size: The number of channels, which is also `output_size`.
        num_layers: The number of convolutions.
        kernel_size: How many tokens a convolution reads.
        dilation_cycle: The dilation, which is the distance between those tokens, doubles with each
            layer. After this many layers it starts again from 1.
        dropout: The dropout rate on each layer's output.

    Example:
        >>> import padless
        >>> import torch
        >>> from padless.model.cnn_encoder import DilatedCNN
        >>> encoder = DilatedCNN(input_size=4, hidden_size=8)
        >>> words, rows = torch.randn(3, 4), torch.tensor([0, 1, 2, 1, 0])  # 3 words, 5 tokens
        >>> encoder(words, rows, padless.Pack().plan([2, 3])).shape
        torch.Size([5, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: PositiveInt = 200,
        num_layers: PositiveInt = 4,
        kernel_size: PositiveInt = 3,
        dilation_cycle: PositiveInt = 3,
        dropout: Fraction = 0.2,
    ) -> None:
        super().__init__()
        self.output_size = hidden_size
        self.dropout = dropout
        dilations = [2 ** (layer % dilation_cycle) for layer in range(num_layers)]
        self.projection = nn.Linear(input_size, hidden_size)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in dilations)
        self.convolutions = nn.ModuleList(
            Conv1d(hidden_size, hidden_size, kernel_size, padding="same", dilation=dilation)
            for dilation in dilations
        )
        self.final_norm = nn.LayerNorm(hidden_size)

    def forward(self, words: Tensor, rows: Tensor, plan: Plan) -> Tensor:
        """Encode the sentences of a batch.

        Args:
            words: `[distinct words, input_size]`: the input vectors.
            rows: `[tokens]`: the input of token `i` is `words[rows[i]]`.
            plan: `batch.plan`, which has the sentence lengths, and pads, masks or packs.

        Returns:
            `[tokens, output_size]`, sentence after sentence, with no padding.
        """
        hidden = self.projection(words).index_select(0, rows)
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            # Only the convolution reads other tokens, so only it needs the plan.
            update = plan.run(convolution, norm(hidden)).relu()
            hidden = hidden + dropout(update, self.dropout, self.training)
        return self.final_norm(hidden)
