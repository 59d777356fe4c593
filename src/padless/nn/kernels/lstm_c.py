"""The LSTM's C kernel: allocates and checks the memory for lstm.c, which loops over time steps.

Dimension 0 of most tensors is the direction. `projected` is the inputs times the input weights,
`[directions, rows, 4 * hidden]`, and `weights` has each direction's `weight_hh`. A name such as
`d_x` means the gradient of the loss with respect to `x`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.tensor_memory import KernelTensors

FLOAT = torch.float32
WIDEST_PANEL = 64  # The largest value of PANEL in matmul.h, which it has under AVX-512.
MIN_SENTENCES_PER_THREAD = 4  # With fewer, a thread would spend its time loading the weights.

# This mirrors the struct `Direction` in lstm.c, which gives each field's shape and meaning.
Direction = library.struct(
    "hidden steps tokens rows directions has_state",
    "batch_sizes input_rows output_rows weight panels projected bias sums h c outputs "
    "gates prev_h prev_c d_outputs d_h d_c d_gates d_projected",
)


def forward(
    layout: Layout,
    projected: Tensor,
    weights: Sequence[Tensor],
    bias: Tensor,
    state: Sequence[Tensor],
    needs_backward: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return the outputs, the final `h` and `c`, and the activations that `backward` needs.

    The activations are saved only if `needs_backward` is set. An empty `state` stands for zeros.
    `projected` may be overwritten.
    """
    rows = projected.shape[1]
    call = _KernelCall(layout, rows, weights, has_state=bool(state))
    tokens, sentences, hidden = call.tokens, call.sentences, call.hidden
    projected = call.bind("projected", projected, rows, 4 * hidden)
    call.bind("bias", bias, 4 * hidden)
    call.allocate("sums", sentences, 4 * hidden)
    h = call.allocate("h", sentences, hidden)
    c = call.allocate("c", sentences, hidden)
    h[:], c[:] = state or (0, 0)
    outputs = h.new_empty(tokens, len(h) * hidden)
    call.bind_shared("outputs", outputs, *outputs.shape)
    activations = []
    if needs_backward:
        if layout.input_rows is None:  # No row is shared, so the gates can overwrite `projected`.
            gates = call.bind("gates", projected, tokens, 4 * hidden)
        else:
            gates = call.allocate("gates", tokens, 4 * hidden)
        prev_h = call.allocate("prev_h", tokens, hidden)
        prev_c = call.allocate("prev_c", tokens, hidden)
        activations = [gates, prev_h, prev_c]
    call.run(is_backward=False)
    return outputs, h, c, activations


def backward(
    layout: Layout,
    rows: int,
    weights: Sequence[Tensor],
    activations: Sequence[Tensor],
    d_results: Sequence[Tensor],
    has_state: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the gradients of `projected`, `weights` and `state`.

    `d_results` has the gradients of the outputs and of the final `h` and `c`.
    """
    call = _KernelCall(layout, rows, weights, has_state)
    tokens, sentences, hidden = call.tokens, call.sentences, call.hidden
    gates, prev_h, prev_c = activations
    d_outputs, d_h, d_c = d_results
    call.bind("gates", gates, tokens, 4 * hidden)
    call.bind("prev_c", prev_c, tokens, hidden)
    call.bind_shared("d_outputs", d_outputs, tokens, len(weights) * hidden)
    d_h = call.allocate("d_h", sentences, hidden).copy_(d_h)
    d_c = call.allocate("d_c", sentences, hidden).copy_(d_c)
    # Writing the gates' gradient over the gates reuses memory that is already in the CPU cache.
    # With `retain_graph=True`, though, a later backward pass needs the gates again.
    retain_graph = torch._C._autograd._get_current_graph_task_keep_graph()
    d_gates = torch.empty_like(gates) if retain_graph else gates
    d_gates = call.bind("d_gates", d_gates, tokens, 4 * hidden)
    if layout.input_rows is None:
        d_projected = d_gates
    else:
        d_projected = call.allocate("d_projected", rows, 4 * hidden)
    call.run(is_backward=True)
    d_state = [d_h, d_c] if has_state else []
    return d_projected, d_gates.mT.bmm(prev_h), d_state


class _KernelCall:
    """The arguments of one call to lstm.c: a `Direction` struct for each direction."""

    def __init__(
        self, layout: Layout, rows: int, weights: Sequence[Tensor], has_state: bool
    ) -> None:
        layout.check(rows)
        sizes = layout.batch_sizes.tolist()
        directions = len(weights)
        self.hidden = weights[0].shape[-1]
        self.sentences = sizes[0]
        self.tokens = sum(sizes)
        template = Direction(self.hidden, len(sizes), self.tokens, rows, directions, has_state)
        self._structs = (Direction * directions)(*[template] * directions)  # a C array of copies
        self._tensors = KernelTensors()

        self.bind_shared("batch_sizes", layout.batch_sizes, len(sizes), dtype=torch.long)
        for name, index in ("input_rows", layout.input_rows), ("output_rows", layout.output_rows):
            if index is not None:
                self.bind_shared(name, index, self.tokens, dtype=torch.long)
        for struct, weight in zip(self._structs, weights, strict=True):
            struct.weight = self._tensors.address("weight", weight, 4 * self.hidden, self.hidden)
        self.allocate("panels", 4 * self.hidden, self.hidden + WIDEST_PANEL)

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
        """Call lstm.c. Each direction's sentences are split into shards, one for each thread."""
        threads = torch.get_num_threads()
        threads_per_direction = threads // len(self._structs)
        shards = max(1, min(threads_per_direction, self.sentences // MIN_SENTENCES_PER_THREAD))
        library.untyped_function("lstm")(self._structs, is_backward, shards, threads)
