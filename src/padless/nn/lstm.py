"""A drop-in replacement for `nn.LSTM` that runs on a faster CPU kernel."""

from typing import Any

from torch import Tensor, nn

from padless.nn.rnn import FastRNN


class LSTM(FastRNN, nn.LSTM):
    """An `nn.LSTM` with the same arguments, state dict, inputs and outputs, but faster on a CPU.

    This package's kernel handles packed and padded fp32 input on a CPU, and its results differ
    from `nn.LSTM`'s by rounding only. Everything else falls back to `nn.LSTM` itself: other
    devices and dtypes, autocast, `proj_size`, tracing, export and `torch.compile`.

    Args:
        *args: The positional arguments of `torch.nn.LSTM`: `input_size`, `hidden_size` and so on.
        **kwargs: The keyword arguments of `torch.nn.LSTM`, such as `num_layers`, `batch_first`,
            `dropout` and `bidirectional`.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> lstm = padless.nn.LSTM(4, 8, bidirectional=True)
        >>> sentences = [torch.randn(2, 4), torch.randn(3, 4)]
        >>> outputs, (h_n, c_n) = lstm(pack_sequence(sentences, enforce_sorted=False))
        >>> outputs.data.shape  # one row for each of the 5 tokens
        torch.Size([5, 16])
        >>> h_n.shape
        torch.Size([2, 2, 8])
    """

    def forward(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        """Run the LSTM, as `nn.LSTM.forward` does.

        Args:
            input: A `PackedSequence` whose data is `[tokens, input_size]`, a padded tensor
                `[steps, batch, input_size]` (`[batch, steps, input_size]` with `batch_first`), or
                one sequence `[steps, input_size]`. Padding is computed on like any other token.
            hx: The initial `(h_0, c_0)`, each `[num_layers * directions, batch, hidden_size]`,
                without the batch dimension for one sequence. Defaults to zeros.

        Returns:
            `(output, (h_n, c_n))`. `output` is laid out like `input`, with
            `directions * hidden_size` features. `h_n` and `c_n` are shaped like `h_0` and `c_0`.
        """
        return self._forward(input, hx)
