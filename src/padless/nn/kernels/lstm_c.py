"""The loop over steps in C: this file makes lstm.c's memory, and checks all that it is handed.

Dimension 0 is the direction. `projected` is `[directions, rows, 4 * hidden]`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.layout import Layout

FLOAT = torch.float32
WIDEST_PANEL = 64  # PANEL in matmul.h, under AVX-512
FEWEST_SENTENCES = 4  # for a thread; with fewer it would only wait for the weights to load

Direction = library.struct(
    "width steps tokens rows directions has_state",
    "sizes reads writes weight panels projected bias sums h c outputs gates last_h last_c "
    "d_outputs d_h d_c d_gates d_projected",
)


def forward(
    layout: Layout,
    projected: Tensor,
    weights: Sequence[Tensor],
    bias: Tensor,
    state: Sequence[Tensor],
    keep: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return the outputs, the last `h` and `c`, and with `keep` what `backward` needs.

    An empty `state` stands for zeros. `projected` may be written over.
    """
    rows = projected.shape[1]
    call = _Call(layout, rows, weights, has_state=bool(state))
    tokens, sentences, width = call.tokens, call.sentences, call.width
    projected = call.give("projected", projected, rows, 4 * width)
    call.give("bias", bias, 4 * width)
    call.new("sums", sentences, 4 * width)
    h, c = call.new("h", sentences, width), call.new("c", sentences, width)
    h[:], c[:] = state or (0, 0)
    outputs = h.new_empty(tokens, len(h) * width)
    call.share("outputs", outputs, *outputs.shape)
    kept = []
    if keep:
        if layout.reads is None:
            gates = call.give("gates", projected, tokens, 4 * width)
        else:
            gates = call.new("gates", tokens, 4 * width)
        kept = [gates, call.new("last_h", tokens, width), call.new("last_c", tokens, width)]
    call.run(is_backward=False)
    return outputs, h, c, kept


def backward(
    layout: Layout,
    rows: int,
    weights: Sequence[Tensor],
    kept: Sequence[Tensor],
    d_results: Sequence[Tensor],
    has_state: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """From the gradients of `forward`'s results, those of `projected`, `weights` and `state`."""
    call, (gates, last_h, last_c) = _Call(layout, rows, weights, has_state), kept
    tokens, sentences, width, directions = call.tokens, call.sentences, call.width, len(weights)
    d_outputs, d_h, d_c = d_results
    call.give("gates", gates, tokens, 4 * width)
    call.give("last_c", last_c, tokens, width)
    call.share("d_outputs", d_outputs, tokens, directions * width)
    d_h = call.new("d_h", sentences, width).copy_(d_h)
    d_c = call.new("d_c", sentences, width).copy_(d_c)
    # Unless another backward pass is to come, the gates' gradient takes their place in the cache.
    is_last = not torch._C._autograd._get_current_graph_task_keep_graph()
    d_gates = call.give("d_gates", gates if is_last else torch.empty_like(gates), tokens, 4 * width)
    d_projected = d_gates if layout.reads is None else call.new("d_projected", rows, 4 * width)
    call.run(is_backward=True)
    return d_projected, d_gates.mT.bmm(last_h), [d_h, d_c] if has_state else []


class _Call:
    """C would read or write anywhere, so no address gets into the structs unchecked."""

    def __init__(
        self, layout: Layout, rows: int, weights: Sequence[Tensor], has_state: bool
    ) -> None:
        layout.check(rows)
        sizes, self.width, count = layout.batch_sizes.tolist(), weights[0].shape[-1], len(weights)
        self.sentences, self.tokens = sizes[0], sum(sizes)
        numbers = self.width, len(sizes), self.tokens, rows, count, has_state
        self._structs = (Direction * count)(*[Direction(*numbers)] * count)
        self._alive: list[Tensor] = []

        self.share("sizes", layout.batch_sizes, len(sizes), dtype=torch.long)
        for name, index in ("reads", layout.reads), ("writes", layout.writes):
            if index is not None:
                self.share(name, index, self.tokens, dtype=torch.long)
        for struct, weight in zip(self._structs, weights, strict=True):
            struct.weight = self._checked("weight", weight, 4 * self.width, self.width).data_ptr()
        self.new("panels", 4 * self.width, self.width + WIDEST_PANEL)

    def new(self, name: str, *shape: int) -> Tensor:
        """Memory for C to write."""
        whole = torch.empty(len(self._structs), *shape, dtype=FLOAT, device="cpu")
        return self.give(name, whole, *shape)

    def give(self, name: str, whole: Tensor, *shape: int) -> Tensor:
        """Each direction gets its own part, of this shape."""
        whole = self._checked(name, whole, len(self._structs), *shape)
        first, size = whole.data_ptr(), whole.nbytes // len(self._structs)
        for direction, struct in enumerate(self._structs):
            setattr(struct, name, first + direction * size)
        return whole

    def share(self, name: str, tensor: Tensor, *shape: int, dtype: torch.dtype = FLOAT) -> None:
        """All directions get the same."""
        address = self._checked(name, tensor, *shape, dtype=dtype).data_ptr()
        for struct in self._structs:
            setattr(struct, name, address)

    def _checked(self, name: str, given: Tensor, *shape: int, dtype: torch.dtype = FLOAT) -> Tensor:
        if not (given.shape == shape and given.dtype == dtype and given.is_cpu):
            found = f"{given.dtype} {list(given.shape)} on {given.device}"
            raise ValueError(f"the LSTM's {name} must be {dtype} {list(shape)}, not {found}")
        self._alive.append(given.contiguous())
        return self._alive[-1]

    def run(self, is_backward: bool) -> None:
        threads = torch.get_num_threads()
        shares = max(1, min(threads // len(self._structs), self.sentences // FEWEST_SENTENCES))
        library.for_this_cpu("lstm")(self._structs, is_backward, shares, threads)
