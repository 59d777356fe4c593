"""The indices that tell an LSTM kernel where each token's input and output are."""

from typing import NamedTuple

from torch import Tensor


class Layout(NamedTuple):
    """The steps of a packed batch, and the input row and output row of each token.

    Tokens are counted in packed order. If an index is None, token `i` uses row `i`.
    """

    batch_sizes: Tensor  # [steps]: how many sentences have a token at each step
    input_rows: Tensor | None = None  # [tokens]: several tokens may share an input row
    output_rows: Tensor | None = None  # [tokens]

    def check(self, num_rows: int) -> None:
        """Raise if a kernel would index outside its `num_rows` input rows, or its outputs."""
        sizes = self.batch_sizes.numpy()
        if not (
            sizes.ndim == 1 and len(sizes) and sizes[-1] > 0 and (sizes[:-1] >= sizes[1:]).all()
        ):
            raise ValueError("batch_sizes must be positive, and never increase from step to step")
        tokens = sum(sizes.tolist())  # Python's integers can't overflow, unlike NumPy's.
        if self.input_rows is None and tokens != num_rows:
            raise ValueError(
                f"batch_sizes add up to {tokens}, but the number of packed tokens is {num_rows}"
            )
        checks = ("reads", self.input_rows, num_rows), ("writes", self.output_rows, tokens)
        for verb, index, limit in checks:
            if index is not None and (index.numpy().min() < 0 or index.numpy().max() >= limit):
                raise IndexError(f"the LSTM {verb} a row outside the valid range, 0 to {limit - 1}")
