"""What `padless.nn.LSTM` and `padless.nn.GRU` share: the path from `forward` to the kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.drop_in import DropIn
from padless.nn.kernels.dispatch import is_being_traced, select_rnn_kernel
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.rnn_autograd import rnn_layer
from padless.nn.kernels.rnn_cells import CELLS
from padless.nn.kernels.rnn_reference import reference_kernel_requested
from padless.nn.packing import with_data

State = Sequence[Tensor]  # (h, c) for an LSTM, (h,) for a GRU, or () for an initial state of zeros


class FastRNN(DropIn, nn.RNNBase):
    """The base class of `LSTM` and `GRU`. It runs a fast kernel, or else PyTorch's."""

    def _forward(self, input: Any, hx: Any) -> Any:
        state = self._to_state(hx)
        if state is not None and not (is_being_traced() or torch.is_autocast_enabled("cpu")):
            result = None
            if isinstance(input, PackedSequence):
                result = self._forward_packed(input, state, hx)
            elif isinstance(input, Tensor):
                result = self._forward_padded(input, state)
            if result is not None:
                return result
        return self._torch_forward(input, hx)

    def _to_state(self, hx: Any) -> State | None:
        """Return PyTorch's `hx` as a `State`, or None if it is invalid, so that PyTorch raises."""
        if hx is None:
            return ()
        if self.mode == "GRU":
            return (hx,) if isinstance(hx, Tensor) else None
        return hx if isinstance(hx, tuple | list) and len(hx) == 2 else None

    def _to_hx(self, state: State) -> Any:
        return state[0] if self.mode == "GRU" else tuple(state)

    def _forward_packed(self, input: PackedSequence, state: State, hx: Any) -> Any:
        """Return `forward`'s result for packed input, or None to fall back to PyTorch."""
        tokens, batch_sizes, sorted_indices, unsorted_indices = input
        if is_rectangle_on_gpu(tokens, batch_sizes):
            if state:
                self.check_forward_args(tokens, hx, batch_sizes)
            return run_unpacked(self, self._torch_forward, input, hx)
        result = self._run_layers(tokens, batch_sizes, state, sorted_indices)
        if result is None:
            return None
        outputs, state = result
        final_state = self.permute_hidden(self._to_hx(state), unsorted_indices)
        return with_data(input, outputs), final_state

    def _forward_padded(self, input: Tensor, state: State) -> Any:
        """Return `forward`'s result for a plain tensor, or None to fall back to PyTorch."""
        if input.dim() not in (2, 3) or not input.is_cpu or input.is_nested:
            return None
        if input.dim() == 2:  # one sequence, with no batch dimension
            time_major = input.unsqueeze(1)
            state = [part.unsqueeze(1) for part in state]
        else:
            time_major = input.transpose(0, 1) if self.batch_first else input
        # A time-major tensor is already in packed order, with the same batch size at every step.
        batch_sizes = torch.full(time_major.shape[:1], time_major.shape[1], device="cpu")
        result = self._run_layers(time_major.flatten(0, 1), batch_sizes, state)
        if result is None:
            return None
        outputs, state = result
        if input.dim() == 2:
            return outputs, self._to_hx([part.squeeze(1) for part in state])
        outputs = outputs.unflatten(0, time_major.shape[:2])
        if self.batch_first:
            outputs = outputs.transpose(0, 1)
        return outputs, self._to_hx(state)

    def _run_layers(
        self,
        tokens: Tensor,
        batch_sizes: Tensor,
        state: State,
        sorted_indices: Tensor | None = None,
    ) -> tuple[Tensor, State] | None:
        """Run all layers on packed `tokens`, and return the outputs and the final state.

        Return None if no fast kernel applies, and also if a shape is wrong, so that PyTorch raises
        its usual error.
        """
        weights = self.all_weights  # one list for each direction of each layer
        directions = 2 if self.bidirectional else 1
        flat_weights = [weight for direction in weights for weight in direction]
        kernel = select_rnn_kernel(self, batch_sizes, [tokens, *state, *flat_weights])
        if kernel is None or tokens.shape[1:] != (self.input_size,):
            return None
        state_shape = len(weights), int(batch_sizes[0]), self.hidden_size
        if any(part.shape != state_shape for part in state):
            return None
        if sorted_indices is not None:
            state = [part.index_select(1, sorted_indices) for part in state]

        cell, layout = CELLS[self.mode], Layout(batch_sizes)
        final_states = []
        for start in range(0, len(weights), directions):
            layer = slice(start, start + directions)
            if start > 0:  # As in PyTorch, dropout applies only between layers.
                tokens = F.dropout(tokens, self.dropout, self.training)
            initial_state = [part[layer] for part in state]
            tokens, *final_state = rnn_layer(
                kernel, cell, layout, tokens, weights[layer], initial_state
            )
            final_states.append(final_state)
        return tokens, [torch.cat(parts) for parts in zip(*final_states, strict=True)]


def is_rectangle_on_gpu(tokens: Tensor, batch_sizes: Tensor) -> bool:
    """Return True if all sentences have one length, so that a GPU should get them unpacked.

    cuDNN uses its fastest ("persistent") kernels only for input that isn't packed.
    """
    if tokens.is_cpu or is_being_traced() or reference_kernel_requested():
        return False
    return bool(batch_sizes[0] == batch_sizes[-1])


def run_unpacked(
    rnn: nn.RNNBase, forward: Callable[..., Any], packed: PackedSequence, hx: Any = None
) -> tuple[PackedSequence, Any]:
    """Return `forward(packed, hx)` for sentences of one length, by passing a plain tensor."""
    # Packed order is then that of a `[steps, sentences, width]` tensor.
    time_dim = 1 if rnn.batch_first else 0
    rectangle = packed.data.unflatten(0, (len(packed.batch_sizes), -1)).transpose(0, time_dim)
    if hx is not None:
        hx = rnn.permute_hidden(hx, packed.sorted_indices)
    outputs, state = forward(rectangle, hx)
    outputs = outputs.transpose(0, time_dim).flatten(0, 1)
    return packed._replace(data=outputs), rnn.permute_hidden(state, packed.unsorted_indices)
