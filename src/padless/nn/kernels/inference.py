"""Inference-only versions of trained layers, which run in inference.c on fp32 NumPy arrays.

A layer is built from its state dict, as arrays that nothing else may change, and needs no PyTorch.
It never changes after it is created, so threads may share it. In a C signature such as "pnn", `p`
is a pointer argument and `n` an int64 argument.
"""

import ctypes
import math
import struct
from collections.abc import Mapping, Sequence

import numpy as np

from padless.nn.kernels import library
from padless.nn.kernels.library import WIDEST_PANEL, aligned_empty, buffer_address, checked_address

Weights = Mapping[str, np.ndarray]  # a state dict, with arrays in place of tensors

# These mirror the structs of the same names in inference.c, which describes each field.
Tables = library.struct(
    "word_size filters width alphabet edge feature_size size", "words contributions bias features"
)
LinearStack = library.struct("layers in_features out_features layer_size", "panels bias")


def weights_under(prefix: str, weights: Weights) -> Weights:
    """Return a submodule's state dict: the weights whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


class Embeddings:
    """Concatenates a word's embedding, its character CNN's output and its summed features.

    Args:
        weights: The state dict of a module with an `nn.Embedding` named `words`, a `CharCNN` named
            `characters` and an `nn.EmbeddingBag` named `features`. Any of them may be missing.
        edge: The character id that the CNN sees beyond a word's ends.
    """

    def __init__(self, weights: Weights, edge: int) -> None:
        absent: np.ndarray = np.empty((0, 0, 0), np.float32)
        contributions = bias = absent
        if cnn := weights_under("characters.", weights):
            table, filters = cnn["table.weight"], cnn["filters.weight"]
            by_place = filters.reshape(len(filters), -1, table.shape[1])  # [filters, width, size]
            # [width, alphabet, filters], as `filter_contributions` in char_conv.py explains
            contributions = np.einsum("as,fws->waf", table, by_place)
            bias = cnn["filters.bias"].reshape(len(filters))
        words, features = (weights.get(f"{name}.weight", absent) for name in ("words", "features"))
        # These references keep the arrays from being freed while C has their addresses.
        self._alive = [
            np.ascontiguousarray(array, np.float32)
            for array in (words, contributions, bias, features)
        ]
        width, alphabet, num_filters = contributions.shape
        word_size, feature_size = words.shape[-1], features.shape[-1]
        self.size = word_size + num_filters + feature_size
        sizes = word_size, num_filters, width, alphabet, edge, feature_size, self.size
        self._tables = ctypes.byref(Tables(*sizes, *(array.ctypes.data for array in self._alive)))
        self._embed = library.typed_function("embed", "ppnp")

    def __call__(self, ids: Sequence[int], num_words: int) -> np.ndarray:
        """Return `[num_words, size]`. C doesn't check that the ids are inside their tables.

        For each word in turn, `ids` has the word's id, its numbers of characters and of features,
        its character ids and its feature ids.
        """
        id_bytes = struct.pack(f"{len(ids)}q", *ids)
        vectors = np.empty((num_words, self.size), np.float32)
        self._embed(self._tables, id_bytes, num_words, buffer_address(vectors))
        return vectors


class Linear:
    """One or more linear layers of equal shape with one input, such as an LSTM's two directions."""

    def __init__(self, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> None:
        stacked = np.array(weights, np.float32, order="C")
        self.layers, self.out_features, self.in_features = stacked.shape
        # C rearranges the weights into whole panels of columns (see matmul.h).
        layer_size = math.ceil(self.out_features / WIDEST_PANEL) * WIDEST_PANEL * self.in_features
        self._panels = aligned_empty(self.layers, layer_size)
        self._bias = np.array(biases, np.float32, order="C")
        sizes = self.layers, self.in_features, self.out_features, layer_size
        bias_address = checked_address(self._bias, np.float32, self.layers, self.out_features)
        self.c_struct = ctypes.byref(
            LinearStack(*sizes, buffer_address(self._panels), bias_address)
        )
        library.typed_function("rearrange", "pp")(self.c_struct, buffer_address(stacked))
        self._linear = library.typed_function("linear", "ppnpnn")

    @classmethod
    def from_state_dict(cls, weights: Weights) -> "Linear":
        return cls([weights["weight"]], [weights["bias"]])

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

    def __init__(self, weights: Weights) -> None:
        """Build the layer from the state dict of a bidirectional `nn.LSTM` with one layer."""
        w_input, w_hidden, b_input, b_hidden = (
            [weights[f"{name}_l0"], weights[f"{name}_l0_reverse"]]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        with np.errstate(all="ignore"):  # Overflowing weights are reported when they give a NaN.
            self.project = Linear(w_input, [*map(np.add, b_input, b_hidden)])
        self._recurrent = Linear(w_hidden, b_hidden)  # `recur` uses its weights, not its bias.
        self.hidden_size = self._recurrent.in_features
        if len(weights) != 8 or self._recurrent.out_features != 4 * self.hidden_size:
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
