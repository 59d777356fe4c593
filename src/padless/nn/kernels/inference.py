"""Trained layers on inference.c, for tagging. They take and give fp32 NumPy arrays.

None of them changes after it is made, so threads may share them.
"""

import ctypes
import struct
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from padless.nn.char_cnn import CharCNN
from padless.nn.kernels import library
from padless.nn.kernels.char_conv import filter_contributions
from padless.nn.kernels.library import aligned_empty, buffer_address, checked_address
from padless.nn.kernels.lstm_c import WIDEST_PANEL

Tables = library.struct(
    "word_size filters width alphabet edge feature_size size", "words terms bias features"
)
Stack = library.struct("layers depth columns room", "panels bias")


class Embeddings:
    """A table of words, a character CNN and a bag of features, side by side. Any may be None."""

    def __init__(
        self, words: nn.Embedding | None, cnn: CharCNN | None, features: nn.EmbeddingBag | None
    ) -> None:
        nothing = torch.empty(0, 0, 0, device="cpu")
        tables = [
            words.weight if words else nothing,
            filter_contributions(cnn.table.weight, cnn.filters) if cnn else nothing,
            cnn.filters.bias if cnn else nothing,
            features.weight if features else nothing,
        ]
        # Copies, since PyTorch moves a weight's memory when it shares it with another process.
        self._alive = [t.detach().clone(memory_format=torch.contiguous_format) for t in tables]
        word_size, filters, _, feature_size = (table.shape[-1] for table in tables)
        self.size, edge = word_size + filters + feature_size, cnn.edge if cnn else 0
        if cnn and not 0 <= edge < len(cnn.table.weight):
            raise IndexError(f"the table of characters has no edge {edge}")
        sizes = word_size, filters, *tables[1].shape[:2], edge, feature_size, self.size
        self._tables = ctypes.byref(Tables(*sizes, *(table.data_ptr() for table in self._alive)))
        self._embed = library.function("embed", "ppnnp")

    def __call__(self, numbers: Sequence[int], words: int, features: int) -> np.ndarray:
        """`numbers` is laid out as inference.c says, and each must be a row of its table."""
        given = struct.pack(f"{len(numbers)}q", *numbers)
        vectors = np.empty((words, self.size), np.float32)
        self._embed(self._tables, given, words, features, buffer_address(vectors))
        return vectors


class Linear:
    """Layers of one shape that read the same rows."""

    def __init__(self, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> None:
        stacked, self._bias = torch.stack([*weights]).detach(), torch.stack([*biases]).detach()
        self.layers, self.columns, self.depth = stacked.shape
        if self._bias.shape != stacked.shape[:2]:
            raise ValueError(f"a bias of {self._bias.shape[1]} doesn't fit {self.columns} outputs")
        room = -(-self.columns // WIDEST_PANEL) * WIDEST_PANEL * self.depth
        self._panels = stacked.new_empty(self.layers, room)  # PyTorch aligns it for the vectors
        addresses = self._panels.data_ptr(), self._bias.data_ptr()
        self.stack = ctypes.byref(Stack(self.layers, self.depth, self.columns, room, *addresses))
        library.function("rearrange", "pp")(self.stack, stacked.data_ptr())
        self._linear = library.function("linear", "ppnpnn")

    @classmethod
    def of(cls, layer: nn.Linear) -> "Linear":
        return cls([layer.weight], [layer.bias])

    def __call__(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """`[rows, depth]` gives `[layers, rows, columns]`."""
        results = np.empty((self.layers, len(rows), self.columns), np.float32)
        self.write(rows, results, 0, threads)
        return results

    def write(self, rows: np.ndarray, table: np.ndarray, first: int, threads: int) -> None:
        """Put the results into `table[:, first : first + len(rows)]`."""
        count, room = len(rows), table.shape[1]
        if not 0 <= first <= room - count:
            raise IndexError(f"{count} rows from {first} on don't fit a table of {room}")
        given = checked_address(rows, np.float32, count, self.depth)
        into = checked_address(table, np.float32, self.layers, room, self.columns)
        into += first * self.columns * table.itemsize
        self._linear(self.stack, given, count, into, room, threads)


class BiLSTM:
    """One layer, in two halves: `project` needs a token alone, and `recur` its sentence."""

    def __init__(self, lstm: nn.LSTM) -> None:
        w_input, w_hidden, b_input, b_hidden = zip(*lstm.all_weights, strict=True)
        self.project = Linear(w_input, [*map(torch.add, b_input, b_hidden)])
        self._hidden = Linear(w_hidden, b_hidden)  # only its weights are used
        self.width = self._hidden.depth
        if (self._hidden.layers, self._hidden.columns) != (2, 4 * self.width):
            raise ValueError("this is not a plain bidirectional LSTM of one layer")
        self._room = library.function("room", "pnn", returns=ctypes.c_int64)
        self._recur = library.function("recur", "ppnppnppn")

    def recur(
        self, projected: np.ndarray, reads: np.ndarray, offsets: np.ndarray, threads: int
    ) -> np.ndarray:
        """`[tokens, 2 * width]`. Token `i` reads `projected[:, reads[i]]`, which must exist.

        Sentence `i` is the tokens `offsets[i]:offsets[i + 1]`, and has at least one.
        """
        rows, tokens, sentences = projected.shape[1], int(offsets[-1]), len(offsets) - 1
        stack = self._hidden.stack
        room = aligned_empty(self._room(stack, sentences, threads))
        outputs = np.empty((tokens, 2 * self.width), np.float32)
        self._recur(
            stack,
            checked_address(projected, np.float32, 2, rows, 4 * self.width),
            rows,
            checked_address(reads, np.int64, tokens),
            checked_address(offsets, np.int64, sentences + 1),
            sentences,
            buffer_address(room),
            buffer_address(outputs),
            threads,
        )
        return outputs
