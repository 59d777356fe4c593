"""Where a kernel finds each token."""

from typing import NamedTuple

from torch import Tensor


class Layout(NamedTuple):
    """Tokens are counted in packed order. With no `reads` or `writes`, so are the rows."""

    batch_sizes: Tensor  # [steps]: the sentences still running at each step
    reads: Tensor | None = None  # [tokens]: each one's row of the inputs; tokens may share a row
    writes: Tensor | None = None  # [tokens]: each one's row of the outputs

    def check(self, rows: int) -> None:
        """Refuse any number that would lead a kernel outside its `rows` inputs, or its outputs."""
        sizes = self.batch_sizes.numpy()
        if not (
            sizes.ndim == 1 and len(sizes) and sizes[-1] > 0 and (sizes[:-1] >= sizes[1:]).all()
        ):
            raise ValueError("batch_sizes must be positive, and never rise")
        tokens = sum(sizes.tolist())  # in Python, where it can't overflow
        if self.reads is None and tokens != rows:
            raise ValueError(f"batch_sizes add up to {tokens}, but there are {rows} tokens")
        for name, index, count in ("reads", self.reads, rows), ("writes", self.writes, tokens):
            if index is not None and (index.numpy().min() < 0 or index.numpy().max() >= count):
                raise IndexError(f"the LSTM {name} a row outside its {count}")
