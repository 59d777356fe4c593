"""Inference-only versions of trained layers, which run in inference.c on fp32 NumPy arrays.

A layer is built from its state dict, as arrays that nothing else may change, and needs no PyTorch.
It never changes after it is created, so threads may share it. In a C signature such as "pnn", `p`
is a pointer argument and `n` an int64 argument.
"""

import ctypes
import math
from collections.abc import Mapping, Sequence

import numpy as np

from padless.nn.kernels import library
from padless.nn.kernels.library import (
    WIDEST_PANEL,
    aligned_empty,
    buffer_address,
    checked_address,
    int64_bytes,
)

FLOAT_BYTES = 4
Weights = Mapping[str, np.ndarray]  # a state dict, with arrays in place of tensors

# These mirror the structs of the same names in inference.c, which describes each field.
Tables = library.struct(
    "word_size filters width alphabet edge feature_size size", "words contributions bias features"
)
LinearStack = library.struct("layers in_features out_features layer_size", "panels bias")


class Table:
    """An fp32 array `[layers, rows, width]` and its address, which takes a microsecond to find."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape = array.shape
        self.address = checked_address(array, np.float32, *array.shape)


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
        self._run = library.typed_function("embed_and_project", "ppnpppnn", returns=ctypes.c_int64)

    def project_into(
        self,
        ids: Sequence[int],
        extra: np.ndarray | None,
        linear: "Linear",
        table: Table,
        rows: range,
        threads: int,
    ) -> None:
        """Embed some words, apply `linear` to their vectors, and write to the `rows` of `table`.

        Args:
            ids: For each word in turn: its id, its numbers of characters and of features, its
                character ids and its feature ids. C doesn't check that they are in their tables.
            extra: `[words, width]`: more numbers to append to each word's vector, if any.
            linear: The layers to apply.
            table: Where to write, with a layer for each of `linear`'s.
            rows: The consecutive rows to write, one for each word.
            threads: How many threads to use.
        """
        layers, table_rows, width = table.shape
        if (layers, width) != (linear.layers, linear.out_features) or rows.stop > table_rows:
            raise IndexError(f"the results for {rows} don't fit a table of shape {table.shape}")
        extra_address = None
        if extra_size := linear.in_features - self.size:
            if extra is None:
                raise ValueError(f"the linear layer needs {extra_size} more inputs")
            extra_address = checked_address(extra, np.float32, len(rows), extra_size)
        id_bytes = int64_bytes(ids, len(ids))
        target = table.address + rows.start * width * FLOAT_BYTES
        arguments = id_bytes, len(rows), extra_address, linear.c_struct, target, table_rows
        if not self._run(self._tables, *arguments, threads):
            raise MemoryError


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
        count = len(rows)
        results = np.empty((self.layers, count, self.out_features), np.float32)
        source = checked_address(rows, np.float32, count, self.in_features)
        self._linear(self.c_struct, source, count, buffer_address(results), count, threads)
        return results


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
        self._recur = library.typed_function("recur", "ppnppnpn", returns=ctypes.c_int64)

    def recur(
        self, projected: Table, input_rows: Sequence[int], offsets: Sequence[int], threads: int
    ) -> np.ndarray:
        """Run the recurrence, and return the hidden states `[tokens, 2 * hidden_size]`.

        Token `i` has the input `projected[:, input_rows[i]]`, and C doesn't check that this row
        exists. Sentence `i` is the tokens `offsets[i]:offsets[i + 1]`, and must not be empty.
        """
        tokens, sentences = offsets[-1], len(offsets) - 1
        directions, rows, width = projected.shape
        if (directions, width) != (2, 4 * self.hidden_size):
            raise ValueError(f"a table of shape {projected.shape} doesn't hold this LSTM's gates")
        outputs = np.empty((tokens, 2 * self.hidden_size), np.float32)
        has_run = self._recur(
            self._recurrent.c_struct,
            projected.address,
            rows,
            int64_bytes(input_rows, tokens),
            int64_bytes(offsets, sentences + 1),
            sentences,
            buffer_address(outputs),
            threads,
        )
        if not has_run:
            raise MemoryError
        return outputs
