"""The RNNs' PyTorch kernel: the loop over time steps, for an install where rnn.c isn't built.

`forward` and `backward` have the same signatures as in `rnn_c.py`, which gives the shapes. The
LSTM's and the GRU's equations are in `rnn_cells.py`. A name such as `d_x` means the gradient of the
loss with respect to `x`.

Reading every sentence from its end gives steps of the same sizes as reading it from its start, so
one `bmm` per step runs both directions. Dimension 0 is the direction.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from padless.nn.kernels.layout import Layout
from padless.nn.kernels.rnn_cells import GRU_CELL, Cell
from padless.nn.packing import Packing


@torch.autocast("cpu", enabled=False)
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

    An empty `state` stands for zeros. `projected` is overwritten.
    """
    layout.check(projected.shape[1])
    directions, hidden = len(weights), weights[0].shape[1]
    sizes = layout.batch_sizes.tolist()
    weight_t = torch.stack(tuple(weights)).mT  # [directions, hidden, width]
    bias_ih, bias_hh = biases.split(1, dim=1)
    input_rows, output_rows = _rows_by_direction(layout, directions)
    # Flatten the directions into one table, so that one lookup per step fetches both.
    table = projected.add_(bias_ih).flatten(0, 1)
    direction_starts = projected.shape[1] * torch.arange(directions, device="cpu").unsqueeze(1)
    table_rows = input_rows + direction_starts
    state = state or [table.new_zeros(directions, sizes[0], hidden)] * len(cell.state_names)
    final_state = [part.new_empty(part.shape) for part in state]
    all_h = []
    activations = [input_rows, output_rows]

    for next_size, step_rows in zip([*sizes[1:], 0], table_rows.split(sizes, 1), strict=True):
        x = torch.embedding(table, step_rows)
        new_state, step_activations = cell.forward(x, state, weight_t, bias_hh)
        if needs_backward:
            activations += [*state, *step_activations]
        state = new_state
        all_h.append(state[0])
        size = step_rows.shape[1]
        if next_size < size:  # The longest sentences come first, so the last rows end at this step.
            for final, part in zip(final_state, state, strict=True):
                final[:, next_size:size] = part[:, next_size:]
            state = [part[:, :next_size] for part in state]

    outputs = table.new_empty(input_rows.shape[1], directions * hidden)
    outputs.view(-1, hidden).index_copy_(
        0, output_rows.flatten(), torch.cat(all_h, 1).flatten(0, 1)
    )
    return outputs, final_state, activations


@torch.autocast("cpu", enabled=False)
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
    d_outputs, *d_final_state = d_results
    input_rows, output_rows, *flat = activations
    sizes = layout.batch_sizes.tolist()
    per_step, num_parts = len(flat) // len(sizes), len(cell.state_names)
    steps = [flat[start : start + per_step] for start in range(0, len(flat), per_step)]
    weight = torch.stack(tuple(weights))
    d_all_h = torch.embedding(d_outputs.reshape(output_rows.numel(), -1), output_rows)
    d_x = weight.new_empty(*input_rows.shape, weight.shape[1])
    d_sums = torch.empty_like(d_x) if cell is GRU_CELL else d_x
    d_state = [part[:, :0] for part in d_final_state]  # Sentences join at their last token.

    by_step = zip(steps, *(whole.split(sizes, 1) for whole in (d_all_h, d_x, d_sums)), strict=True)
    for saved, d_output, step_d_x, step_d_sums in reversed(list(by_step)):
        next_size, size = d_state[0].shape[1], d_output.shape[1]
        if next_size < size:  # Some sentences end at this step.
            joining = (part[:, next_size:size] for part in d_final_state)
            d_state = [torch.cat(pair, dim=1) for pair in zip(d_state, joining, strict=True)]
        d_state[0] += d_output
        state, step_activations = saved[:num_parts], saved[num_parts:]
        d_state = cell.backward(step_activations, state, d_state, step_d_x, step_d_sums)
        d_h = step_d_sums.bmm(weight)
        d_state[0] = d_h if d_state[0] is None else d_h.add_(d_state[0])

    prev_h = torch.cat([saved[0] for saved in steps], dim=1)
    return _sum_by_row(d_x, input_rows, rows), d_sums, prev_h, d_state if has_state else []


def _rows_by_direction(layout: Layout, directions: int) -> tuple[Tensor, Tensor]:
    """Return the input rows and output rows, `[directions, tokens]`, in each direction's order.

    The output rows index the outputs when these are viewed as `[tokens * directions, hidden]`.
    """
    packing = Packing.from_batch_sizes(layout.batch_sizes)
    # The tokens' packed positions, in the order in which each direction visits them.
    tokens = packing.position[0][packing.order[:directions]]
    input_rows = tokens if layout.input_rows is None else layout.input_rows[tokens]
    output_rows = tokens if layout.output_rows is None else layout.output_rows[tokens]
    direction = torch.arange(directions, device="cpu").unsqueeze(1)
    return input_rows, output_rows * directions + direction


def _sum_by_row(values: Tensor, rows: Tensor, num_rows: int) -> Tensor:
    """Compute `zeros(num_rows, width).index_add_(0, rows, values)` per direction, but faster."""
    directions = len(values)
    flat_rows = (rows.numpy() + num_rows * np.arange(directions)[:, None]).ravel()
    counts = np.bincount(flat_rows, minlength=directions * num_rows)
    by_row = torch.from_numpy(flat_rows.argsort(kind="stable"))
    offsets = torch.from_numpy(counts.cumsum() - counts)
    sums = F.embedding_bag(by_row, values.flatten(0, 1), offsets, mode="sum")
    return sums.unflatten(0, (directions, num_rows))
