"""The RNNs' C kernel: allocates and checks the memory for rnn.c, which loops over time steps.

Dimension 0 of most tensors is the direction. `width` is the size of all gates together. `projected`
is the inputs times the input weights, `[directions, rows, width]`, `weights` has each direction's
`weight_hh`, and `biases` is `[directions, 2, width]`. A state is `[h, c]` for an LSTM, and `[h]`
for a GRU. A name such as `d_x` means the gradient of the loss with respect to `x`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.library import WIDEST_PANEL
from padless.nn.kernels.rnn_cells import GRU_CELL, Cell
from padless.nn.kernels.tensor_memory import KernelTensors

FLOAT = torch.float32

MIN_SENTENCES_PER_THREAD = 4  # With fewer, a thread would spend its time loading the weights.

# This mirrors the struct `Direction` in rnn_cells.h, which gives each field's shape and meaning.
Direction = library.struct(
    "is_gru width hidden steps tokens rows directions has_state",
    "batch_sizes input_rows output_rows weight panels projected biases sums h c outputs "
    "gates prev_h saved d_outputs d_h d_c d_gates d_sums d_projected",
)


def forward(
    cell: Cell,
    layout: Layout,
    projected: Tensor,
    weights: Sequence[Tensor],
    biases: Tensor,
    state: Sequence[Tensor],
    needs_backward: bool,
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Return the outputs, the final state, and the activations that `backward` needs.

    The activations are saved only if `needs_backward` is set. An empty `state` stands for zeros.
    `projected` may be overwritten.
    """
    rows = projected.shape[1]
    call = _KernelCall(cell, layout, rows, weights, has_state=bool(state))
    tokens, sentences, hidden, width = call.tokens, call.sentences, call.hidden, call.width
    projected = call.bind("projected", projected, rows, width)
    call.bind("biases", biases, 2, width)
    call.allocate("sums", sentences, width)
    final_state = [call.allocate(name, sentences, hidden) for name in cell.state_names]
    for index, part in enumerate(final_state):  # C updates the initial state in place.
        part[:] = state[index] if state else 0
    outputs = projected.new_empty(tokens, len(weights) * hidden)
    call.bind_shared("outputs", outputs, *outputs.shape)
    activations = []
    if needs_backward:
        if layout.input_rows is None:  # No row is shared, so the gates can overwrite `projected`.
            gates = call.bind("gates", projected, tokens, width)
        else:
            gates = call.allocate("gates", tokens, width)
        prev_h = call.allocate("prev_h", tokens, hidden)
        activations = [gates, prev_h, call.allocate("saved", tokens, hidden)]
    call.run(is_backward=False)
    return outputs, final_state, activations


def backward(
    cell: Cell,
    layout: Layout,
    rows: int,
    weights: Sequence[Tensor],
    activations: Sequence[Tensor],
    d_results: Sequence[Tensor],
    has_state: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return `d_projected`, `d_sums`, `prev_h`, and the gradient of the initial state.

    `d_sums` is the gradient of each token's `weight @ prev_h`. `d_results` has the gradients of the
    outputs and of the final state.
    """
    call = _KernelCall(cell, layout, rows, weights, has_state)
    tokens, sentences, hidden, width = call.tokens, call.sentences, call.hidden, call.width
    gates, prev_h, saved = activations
    d_outputs, d_h, *d_c_n = d_results
    call.bind("gates", gates, tokens, width)
    call.bind("prev_h", prev_h, tokens, hidden)
    call.bind("saved", saved, tokens, hidden)
    call.bind_shared("d_outputs", d_outputs, tokens, len(weights) * hidden)
    d_h = call.allocate("d_h", sentences, hidden).copy_(d_h)
    d_c = call.allocate("d_c", sentences, hidden)
    d_c[:] = 0 if cell is GRU_CELL else d_c_n[0]
    # Writing the gates' gradient over the gates reuses memory that is already in the CPU cache.
    # With `retain_graph=True`, though, a later backward pass needs the gates again.
    retain_graph = torch._C._autograd._get_current_graph_task_keep_graph()
    d_gates = torch.empty_like(gates) if retain_graph else gates
    d_gates = call.bind("d_gates", d_gates, tokens, width)
    d_sums = torch.empty_like(d_gates) if cell is GRU_CELL else d_gates
    call.bind("d_sums", d_sums, tokens, width)
    if layout.input_rows is None:
        d_projected = d_gates
    else:
        d_projected = call.allocate("d_projected", rows, width)
    call.run(is_backward=True)
    if not has_state:
        return d_projected, d_sums, prev_h, []
    # For a GRU, `d_c` holds a part of the hidden state's gradient: see rnn_cells.h.
    return d_projected, d_sums, prev_h, [d_h + d_c] if cell is GRU_CELL else [d_h, d_c]


class _KernelCall:
    """The arguments of one call to rnn.c: a `Direction` struct for each direction."""

    def __init__(
        self, cell: Cell, layout: Layout, rows: int, weights: Sequence[Tensor], has_state: bool
    ) -> None:
        layout.check(rows)
        sizes = layout.batch_sizes.tolist()
        directions = len(weights)
        self.hidden = weights[0].shape[-1]
        self.width = cell.num_gates * self.hidden
        self.sentences = sizes[0]
        self.tokens = sum(sizes)
        template = Direction(
            cell is GRU_CELL,
            self.width,
            self.hidden,
            len(sizes),
            self.tokens,
            rows,
            directions,
            has_state,
        )
        self._structs = (Direction * directions)(*[template] * directions)  # a C array of copies
        self._tensors = KernelTensors()

        self.bind_shared("batch_sizes", layout.batch_sizes, len(sizes), dtype=torch.long)
        for name, index in ("input_rows", layout.input_rows), ("output_rows", layout.output_rows):
            if index is not None:
                self.bind_shared(name, index, self.tokens, dtype=torch.long)
        for struct, weight in zip(self._structs, weights, strict=True):
            struct.weight = self._tensors.address("weight", weight, self.width, self.hidden)
        self.allocate("panels", self.width, self.hidden + WIDEST_PANEL)

    def allocate(self, name: str, *shape: int) -> Tensor:
        """Bind a new, uninitialized `[directions, *shape]` tensor to the field `name`."""
        tensor = torch.empty(len(self._structs), *shape, dtype=FLOAT, device="cpu")
        return self.bind(name, tensor, *shape)

    def bind(self, name: str, tensor: Tensor, *shape: int) -> Tensor:
        """Point each direction's field `name` at its own slice of `tensor` `[directions, *shape]`.

        Return the contiguous tensor that C will use, which may be a copy.
        """
        tensor, address = self._tensors.add(name, tensor, len(self._structs), *shape)
        bytes_per_direction = tensor.nbytes // len(self._structs)
        for direction, struct in enumerate(self._structs):
            setattr(struct, name, address + direction * bytes_per_direction)
        return tensor

    def bind_shared(
        self, name: str, tensor: Tensor, *shape: int, dtype: torch.dtype = FLOAT
    ) -> None:
        """Point the field `name` of every direction at the same `tensor`."""
        address = self._tensors.address(name, tensor, *shape, dtype=dtype)
        for struct in self._structs:
            setattr(struct, name, address)

    def run(self, is_backward: bool) -> None:
        """Call rnn.c. Each direction's sentences are split into shards, one for each thread."""
        threads = torch.get_num_threads()
        threads_per_direction = threads // len(self._structs)
        shards = max(1, min(threads_per_direction, self.sentences // MIN_SENTENCES_PER_THREAD))
        library.untyped_function("rnn")(self._structs, is_backward, shards, threads)
