"""Inference-only versions of trained layers, which run in inference.c on fp32 NumPy arrays.

Each layer copies its weights, and never changes after it is created, so threads may share it.
In a C signature such as "pnn", `p` is a pointer argument and `n` an int64 argument.
"""

import ctypes
import math
import struct
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from padless.nn.char_cnn import CharCNN
from padless.nn.kernels import library
from padless.nn.kernels.char_conv import filter_contributions
from padless.nn.kernels.library import aligned_empty, buffer_address, checked_address
from padless.nn.kernels.rnn_c import WIDEST_PANEL
from padless.nn.kernels.tensor_memory import KernelTensors

# These mirror the structs of the same names in inference.c, which describes each field.
Tables = library.struct(
    "word_size filters width alphabet edge feature_size size", "words contributions bias features"
)
LinearStack = library.struct("layers in_features out_features layer_size", "panels bias")


class Embeddings:
    """Concatenates a word's embedding, its character CNN's output and its summed features.

    Any of the three modules may be None.
    """

    def __init__(
        self, words: nn.Embedding | None, cnn: CharCNN | None, features: nn.EmbeddingBag | None
    ) -> None:
        absent = torch.empty(0, 0, 0, dtype=torch.float32, device="cpu")
        tables = [
            words.weight if words else absent,
            filter_contributions(cnn.table.weight, cnn.filters) if cnn else absent,
            cnn.filters.bias if cnn else absent,
            features.weight if features else absent,
        ]
        # C keeps the addresses of these copies. The address of a weight itself can become invalid,
        # because PyTorch moves a tensor's memory to share it with another process.
        self._tensors = KernelTensors()
        addresses = [self._tensors.address("table", t.detach().clone(), *t.shape) for t in tables]
        word_size, filters, _, feature_size = (table.shape[-1] for table in tables)
        width, alphabet = tables[1].shape[:2]
        self.size = word_size + filters + feature_size
        edge = cnn.edge if cnn else 0
        if cnn and not 0 <= edge < len(cnn.table.weight):
            raise IndexError(
                f"CharCNN.edge, the character id that marks a word's boundaries, is {edge}, but "
                f"must be from 0 to {len(cnn.table.weight) - 1}"
            )
        sizes = word_size, filters, width, alphabet, edge, feature_size, self.size
        self._tables = ctypes.byref(Tables(*sizes, *addresses))
        self._embed = library.typed_function("embed", "ppnnp")

    def __call__(self, ids: Sequence[int], num_words: int, num_features: int) -> np.ndarray:
        """Return `[num_words, size]`. C doesn't check that the ids are inside their tables.

        `ids` has every word's id, then every word's length, then `num_features` columns with a
        feature id (or -1) for every word, and then the character ids of all words.
        """
        id_bytes = struct.pack(f"{len(ids)}q", *ids)
        vectors = np.empty((num_words, self.size), np.float32)
        self._embed(self._tables, id_bytes, num_words, num_features, buffer_address(vectors))
        return vectors


class Linear:
    """One or more linear layers of equal shape with one input, such as an LSTM's two directions."""

    def __init__(self, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> None:
        stacked = torch.stack([*weights]).detach()
        bias = torch.stack([*biases]).detach()
        self.layers, self.out_features, self.in_features = stacked.shape
        if bias.shape != stacked.shape[:2]:
            raise ValueError(
                f"a bias of size {bias.shape[1]} doesn't fit a linear layer with "
                f"out_features={self.out_features}"
            )
        # C rearranges the weights into whole panels of columns (see matmul.h). PyTorch allocates
        # the panels, because its memory is aligned for SIMD loads.
        layer_size = math.ceil(self.out_features / WIDEST_PANEL) * WIDEST_PANEL * self.in_features
        panels = stacked.new_empty(self.layers, layer_size)
        sizes = self.layers, self.in_features, self.out_features, layer_size
        self._tensors = KernelTensors()
        panels_address = self._tensors.address("panels", panels, *panels.shape)
        bias_address = self._tensors.address("bias", bias, *bias.shape)
        self.c_struct = ctypes.byref(LinearStack(*sizes, panels_address, bias_address))
        temporary = KernelTensors()  # C needs the weights only until it has rearranged them.
        weights_address = temporary.address("weight", stacked, *stacked.shape)
        library.typed_function("rearrange", "pp")(self.c_struct, weights_address)
        self._linear = library.typed_function("linear", "ppnpnn")

    @classmethod
    def from_module(cls, layer: nn.Linear) -> "Linear":
        return cls([layer.weight], [layer.bias])

    def __call__(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """Apply each layer to `[rows, in_features]`, and return `[layers, rows, out_features]`."""
        results = np.empty((self.layers, len(rows), self.out_features), np.float32)
        self.write_into(rows, results, 0, threads)
        return results

    def write_into(self, rows: np.ndarray, table: np.ndarray, first: int, threads: int) -> None:
        """Apply each layer to `rows`, and write to `table[:, first : first + len(rows)]`."""
        count, table_rows = len(rows), table.shape[1]
        if not 0 <= first <= table_rows - count:
            raise IndexError(
                f"the output rows {first}:{first + count} don't fit a table of length {table_rows}"
            )
        source = checked_address(rows, np.float32, count, self.in_features)
        target = checked_address(table, np.float32, self.layers, table_rows, self.out_features)
        target += first * self.out_features * table.itemsize
        self._linear(self.c_struct, source, count, target, table_rows, threads)


class BiLSTM:
    """One bidirectional LSTM layer, in two stages.

    `project` applies the input weights and both biases. It needs no context, so its result for a
    word can be cached. `recur` then runs the recurrence over each sentence.
    """

    def __init__(self, lstm: nn.LSTM) -> None:
        w_input, w_hidden, b_input, b_hidden = zip(*lstm.all_weights, strict=True)
        self.project = Linear(w_input, [*map(torch.add, b_input, b_hidden)])
        self._recurrent = Linear(w_hidden, b_hidden)  # `recur` uses its weights, not its bias.
        self.hidden_size = self._recurrent.in_features
        if (self._recurrent.layers, self._recurrent.out_features) != (2, 4 * self.hidden_size):
            raise ValueError("the C kernel needs a bidirectional LSTM of one layer")
        self._scratch_size = library.typed_function("scratch_size", "pnn", returns=ctypes.c_int64)
        self._recur = library.typed_function("recur", "ppnppnppn")

    def recur(
        self, projected: np.ndarray, input_rows: np.ndarray, offsets: np.ndarray, threads: int
    ) -> np.ndarray:
        """Run the recurrence, and return the hidden states `[tokens, 2 * hidden_size]`.

        Token `i` has the input `projected[:, input_rows[i]]`, and C doesn't check that this row
        exists. Sentence `i` is the tokens `offsets[i]:offsets[i + 1]`, and must not be empty.
        """
        rows, tokens, sentences = projected.shape[1], int(offsets[-1]), len(offsets) - 1
        weights = self._recurrent.c_struct
        scratch = aligned_empty(self._scratch_size(weights, sentences, threads))
        outputs = np.empty((tokens, 2 * self.hidden_size), np.float32)
        self._recur(
            weights,
            checked_address(projected, np.float32, 2, rows, 4 * self.hidden_size),
            rows,
            checked_address(input_rows, np.int64, tokens),
            checked_address(offsets, np.int64, sentences + 1),
            sentences,
            buffer_address(scratch),
            buffer_address(outputs),
            threads,
        )
        return outputs
