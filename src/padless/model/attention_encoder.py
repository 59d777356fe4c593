"""A transformer encoder: `model/encoder=attention`. Copy this file to start one of your own."""

import torch
from torch import Tensor, nn

from padless.errors import ConfigError
from padless.nn.pooling import positions
from padless.nn.transformer import TransformerEncoder
from padless.strategies import Plan
from padless.system.validation import Fraction, PositiveInt


class SelfAttention(nn.Module):
    """A stack of transformer layers, with sinusoidal position embeddings.

    Args:
        input_size: The size of each input vector.
        hidden_size: The width of the layers, which is also `output_size`.
        num_layers: The number of layers.
        num_heads: The number of attention heads. It must divide `hidden_size`.
        feedforward_size: The hidden size of each layer's feed-forward network.
        dropout: The dropout rate inside the layers.

    Example:
        >>> import padless
        >>> import torch
        >>> from padless.model.attention_encoder import SelfAttention
        >>> encoder = SelfAttention(input_size=4, hidden_size=8)
        >>> words, rows = torch.randn(3, 4), torch.tensor([0, 1, 2, 1, 0])  # 3 words, 5 tokens
        >>> encoder(words, rows, padless.Pack().plan([2, 3])).shape
        torch.Size([5, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: PositiveInt = 128,
        num_layers: PositiveInt = 2,
        num_heads: PositiveInt = 4,
        feedforward_size: PositiveInt = 256,
        dropout: Fraction = 0.1,
    ) -> None:
        super().__init__()
        if hidden_size % num_heads:
            raise ConfigError(
                f"model.encoder.hidden_size is {hidden_size}, but must be a multiple of "
                f"model.encoder.num_heads, which is {num_heads}"
            )
        self.output_size = hidden_size
        self.projection = nn.Linear(input_size, hidden_size)
        layer = nn.TransformerEncoderLayer(
            hidden_size, num_heads, feedforward_size, dropout, batch_first=True, norm_first=True
        )
        self.transformer = TransformerEncoder(
            layer, num_layers, norm=nn.LayerNorm(hidden_size), enable_nested_tensor=False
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
        tokens = self.projection(words).index_select(0, rows)
        # Attention alone doesn't know the order of the words, so add each one's position.
        packed = plan.packing.pack(rows)  # `positions` takes a PackedSequence of any values.
        steps = plan.packing.unpack(positions(packed))  # [tokens]: 0, 1, 2, ... in each sentence
        tokens = tokens + sinusoids(steps, self.output_size).to(tokens.dtype)
        return plan.run(self.transformer, tokens)


def sinusoids(steps: Tensor, size: int) -> Tensor:
    """Embed positions `[tokens]` as `[tokens, size]`: sines and cosines of ever slower waves.

    Unlike a learned table, this has no longest sentence.
    """
    exponents = torch.arange(0, size, 2, device=steps.device) / size
    angles = steps.unsqueeze(1) / 10_000**exponents
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :size]
