"""A drop-in replacement for `nn.GRU` that runs on a faster CPU kernel."""

from typing import Any

from torch import Tensor, nn

from padless.nn.rnn import FastRNN


class GRU(FastRNN, nn.GRU):
    """An `nn.GRU` with the same arguments, state dict, inputs and outputs, but faster on a CPU.

    This package's kernel handles packed and padded fp32 input on a CPU, and its results differ
    from `nn.GRU`'s by rounding only. Everything else falls back to `nn.GRU` itself: other
    devices and dtypes, autocast, tracing, export and `torch.compile`.

    Args:
        *args: The positional arguments of `torch.nn.GRU`: `input_size`, `hidden_size` and so on.
        **kwargs: The keyword arguments of `torch.nn.GRU`, such as `num_layers`, `batch_first`,
            `dropout` and `bidirectional`.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> gru = padless.nn.GRU(4, 8, bidirectional=True)
        >>> sentences = [torch.randn(2, 4), torch.randn(3, 4)]
        >>> outputs, h_n = gru(pack_sequence(sentences, enforce_sorted=False))
        >>> outputs.data.shape  # one row for each of the 5 tokens
        torch.Size([5, 16])
        >>> h_n.shape
        torch.Size([2, 2, 8])
    """

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        """Run the GRU, as `nn.GRU.forward` does.

        Args:
            input: A `PackedSequence` whose data is `[tokens, input_size]`, a padded tensor
                `[steps, batch, input_size]` (`[batch, steps, input_size]` with `batch_first`), or
                one sequence `[steps, input_size]`. Padding is computed on like any other token.
            hx: The initial state, `[num_layers * directions, batch, hidden_size]`,
                without the batch dimension for one sequence. Defaults to zeros.

        Returns:
            `(output, h_n)`. `output` is laid out like `input`, with
            `directions * hidden_size` features. `h_n` is shaped like `hx`.
        """
        return self._forward(input, hx)
