"""The loop over steps in C. This file loads lstm.c's library, and checks all that it is handed."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padless.nn.kernels.build import library_path
from padless.nn.kernels.layout import Layout, sum_by_row

WIDEST_PANEL = 64  # PANEL in product.h, under AVX-512
FEWEST_SENTENCES = 4  # for a thread; with fewer it would only wait for the weights to load

try:
    _library = ctypes.CDLL(str(library_path()))
    _library.instruction_sets.restype = ctypes.c_char_p
    INSTRUCTION_SETS: list[str] = _library.instruction_sets().decode().split()
    WHY_ABSENT = None
except OSError as error:
    INSTRUCTION_SETS = []
    WHY_ABSENT = f"doesn't load: {error}" if library_path().exists() else "isn't built"

instruction_set = next(iter(INSTRUCTION_SETS), None)  # the best that this CPU can run


class Direction(ctypes.Structure):
    """The struct of that name in lstm.c."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("width", "steps", "tokens", "directions")),
        *(
            (name, ctypes.c_void_p)
            for name in (
                *("sizes", "reads", "writes", "weight", "panels"),
                *("projected", "sums", "h", "c", "outputs"),
                *("gates", "last_h", "last_c"),
                *("d_outputs", "d_h", "d_c", "d_gates"),
            )
        ),
    )


def forward(
    layout: Layout, projected: list[Tensor], weights: list[Tensor], h: Tensor, c: Tensor, keep: bool
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return the outputs, the last `h` and `c`, and with `keep` what `backward` needs."""
    call = _Call(layout, len(projected[0]), weights)
    directions, tokens, width = len(weights), call.tokens, call.width
    h, c, outputs = _copy(h), _copy(c), h.new_empty(tokens, directions * width)
    call.give("projected", projected, len(projected[0]), 4 * width)
    call.give("sums", h.new_empty(directions, call.sentences, 4 * width), call.sentences, 4 * width)
    call.give("h", h, call.sentences, width)
    call.give("c", c, call.sentences, width)
    call.give("outputs", [outputs] * directions, tokens, directions * width)
    kept = []
    if keep:
        shared = layout.reads is not None
        gates = [h.new_empty(tokens, 4 * width) if shared else each for each in projected]
        last_h, last_c = (h.new_empty(directions, tokens, width) for _ in "hc")
        call.give("gates", gates, tokens, 4 * width)
        call.give("last_h", last_h, tokens, width)
        call.give("last_c", last_c, tokens, width)
        kept = [last_h, last_c, *gates]
    call.run(is_backward=False)
    return outputs, h, c, kept


def backward(
    layout: Layout,
    rows: int,
    weights: list[Tensor],
    kept: Sequence[Tensor],
    d_outputs: Tensor,
    d_h: Tensor,
    d_c: Tensor,
) -> tuple[list[Tensor], list[Tensor], Tensor, Tensor]:
    """Return the gradients of what `forward` took: `projected`, `weights`, `h` and `c`."""
    call, (last_h, last_c, *gates) = _Call(layout, rows, weights), kept
    directions, tokens, width = len(weights), call.tokens, call.width
    d_h, d_c = _copy(d_h), _copy(d_c)
    d_gates = [d_h.new_empty(tokens, 4 * width) for _ in weights]
    call.give("gates", gates, tokens, 4 * width)
    call.give("last_c", last_c, tokens, width)
    call.give("d_outputs", [d_outputs.contiguous()] * directions, tokens, directions * width)
    call.give("d_h", d_h, call.sentences, width)
    call.give("d_c", d_c, call.sentences, width)
    call.give("d_gates", d_gates, tokens, 4 * width)
    call.run(is_backward=True)
    d_weights = [d.T @ last for d, last in zip(d_gates, last_h, strict=True)]
    d_projected = d_gates if layout.reads is None else sum_by_row(d_gates, layout.reads, rows)
    return d_projected, d_weights, d_h, d_c


def _copy(state: Tensor) -> Tensor:
    return state.clone(memory_format=torch.contiguous_format)


class _Call:
    """C would read or write anywhere, so no address gets into the structs unchecked."""

    def __init__(self, layout: Layout, rows: int, weights: list[Tensor]) -> None:
        sizes, self.width, count = layout.batch_sizes.numpy(), weights[0].shape[-1], len(weights)
        if not (sizes.ndim == 1 and len(sizes) and sizes[-1] > 0 and (np.diff(sizes) <= 0).all()):
            raise ValueError("batch_sizes must be positive, and never rise")
        self.sentences, self.tokens = int(sizes[0]), sum(sizes.tolist())
        self._structs = (Direction * count)(*[(self.width, len(sizes), self.tokens, count)] * count)
        self._alive: list[Tensor] = []

        self.give("sizes", [layout.batch_sizes] * count, len(sizes), dtype=torch.long)
        self._give_rows("reads", layout.reads, rows)
        self._give_rows("writes", layout.writes, self.tokens)
        self.give("weight", weights, 4 * self.width, self.width)
        room = 4 * self.width * (self.width + WIDEST_PANEL)
        self.give("panels", weights[0].new_empty(count, room), room)

    def give(self, name: str, tensors: Any, *shape: int, dtype: Any = torch.float32) -> None:
        """One tensor for each direction. What C is to write must be contiguous already."""
        for struct, tensor in zip(self._structs, tensors, strict=True):
            if not (tensor.shape == shape and tensor.dtype == dtype and tensor.is_cpu):
                found = f"{tensor.dtype} {list(tensor.shape)} on {tensor.device}"
                raise ValueError(f"the LSTM's {name} must be {dtype} {list(shape)}, not {found}")
            self._alive.append(tensor.contiguous())
            setattr(struct, name, self._alive[-1].data_ptr())

    def _give_rows(self, name: str, rows: Tensor | None, count: int) -> None:
        if rows is not None:
            self.give(name, [rows] * len(self._structs), self.tokens, dtype=torch.long)
            if rows.numpy().min() < 0 or rows.numpy().max() >= count:
                raise IndexError(f"the LSTM {name} a row outside its {count}")
        elif count != self.tokens:
            raise ValueError(f"batch_sizes add up to {self.tokens}, but there are {count} tokens")

    def run(self, is_backward: bool) -> None:
        threads = torch.get_num_threads()
        shares = max(1, min(threads // len(self._structs), self.sentences // FEWEST_SENTENCES))
        # ctypes lets go of the GIL meanwhile.
        getattr(_library, f"lstm_{instruction_set}")(self._structs, is_backward, shares, threads)
