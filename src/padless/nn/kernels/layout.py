"""The indices that tell an RNN kernel where each token's input and output are."""

from typing import NamedTuple

from torch import Tensor

from padless.nn.packing import check_batch_sizes


class Layout(NamedTuple):
    """The steps of a packed batch, and the input row and output row of each token.

    Tokens are counted in packed order. If an index is None, token `i` uses row `i`.
    """

    batch_sizes: Tensor  # [steps]: how many sentences have a token at each step
    input_rows: Tensor | None = None  # [tokens]: several tokens may share an input row
    output_rows: Tensor | None = None  # [tokens]

    def check(self, num_rows: int) -> None:
        """Raise if a kernel would index outside its `num_rows` input rows, or its outputs."""
        tokens = check_batch_sizes(self.batch_sizes, num_rows if self.input_rows is None else None)
        checks = ("reads", self.input_rows, num_rows), ("writes", self.output_rows, tokens)
        for verb, index, limit in checks:
            if index is not None and (index.numpy().min() < 0 or index.numpy().max() >= limit):
                raise IndexError(f"the RNN {verb} a row outside the valid range, 0 to {limit - 1}")
