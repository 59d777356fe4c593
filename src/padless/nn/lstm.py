"""A drop-in replacement for `nn.LSTM` that runs on a faster CPU kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.kernels.dispatch import is_being_traced, is_unmodified, select_lstm_kernel
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.lstm_autograd import lstm_layer
from padless.nn.kernels.lstm_reference import packed_rnn, reference_kernel_requested
from padless.nn.packing import Packing

State = tuple[Tensor, Tensor]  # (h, c): the hidden state and the cell state


class LSTM(nn.LSTM):
    """An `nn.LSTM` with the same arguments, state dict, inputs and outputs, but faster on a CPU.

    This package's kernel handles packed and padded fp32 input on a CPU, and its results differ
    from `nn.LSTM`'s by rounding only. Everything else falls back to `nn.LSTM` itself: other
    devices and dtypes, autocast, `proj_size`, tracing, export and `torch.compile`.

    Args:
        *args: The positional arguments of `torch.nn.LSTM`: `input_size`, `hidden_size` and so on.
        **kwargs: The keyword arguments of `torch.nn.LSTM`, such as `num_layers`, `batch_first`,
            `dropout` and `bidirectional`.

    Example:
        >>> import padless
        >>> import torch
        >>> from torch.nn.utils.rnn import pack_sequence
        >>> lstm = padless.nn.LSTM(4, 8, bidirectional=True)
        >>> sentences = [torch.randn(2, 4), torch.randn(3, 4)]
        >>> outputs, (h_n, c_n) = lstm(pack_sequence(sentences, enforce_sorted=False))
        >>> outputs.data.shape  # one row for each of the 5 tokens
        torch.Size([5, 16])
        >>> h_n.shape
        torch.Size([2, 2, 8])
    """

    def forward(self, input: Any, hx: State | None = None) -> Any:
        """Run the LSTM, as `nn.LSTM.forward` does.

        Args:
            input: A `PackedSequence` whose data is `[tokens, input_size]`, a padded tensor
                `[steps, batch, input_size]` (`[batch, steps, input_size]` with `batch_first`), or
                one sequence `[steps, input_size]`. Padding is computed on like any other token.
            hx: The initial `(h_0, c_0)`, each `[num_layers * directions, batch, hidden_size]`,
                without the batch dimension for one sequence. Defaults to zeros.

        Returns:
            `(output, (h_n, c_n))`. `output` is laid out like `input`, with
            `directions * hidden_size` features. `h_n` and `c_n` are shaped like `h_0` and `c_0`.
        """
        if isinstance(input, fx.Proxy):
            # Record a single call, since torch.fx traces inside any module outside torch.nn.
            tracer: Any = input.tracer
            return tracer.create_proxy("call_module", tracer.path_of_module(self), (input, hx), {})
        is_valid_state = hx is None or (isinstance(hx, (tuple, list)) and len(hx) == 2)
        if is_valid_state and not (is_being_traced() or torch.is_autocast_enabled("cpu")):
            if isinstance(input, PackedSequence):
                result = self._forward_packed(input, hx)
            else:
                result = self._forward_padded(input, hx)
            if result is not None:
                return result
        return super().forward(input, hx)

    def _forward_packed(self, input: PackedSequence, hx: State | None) -> Any:
        """Return `forward`'s result for packed input, or None to fall back to `nn.LSTM`."""
        tokens, batch_sizes, sorted_indices, unsorted_indices = input
        if _is_rectangle_on_gpu(tokens, batch_sizes):
            if hx is not None:
                self.check_forward_args(tokens, hx, batch_sizes)
            return run_unpacked(self, super().forward, input, hx)
        result = self._run_layers(tokens, batch_sizes, hx, sorted_indices)
        if result is None:
            return None
        outputs, state = result
        return PackedSequence(outputs, *input[1:]), self.permute_hidden(state, unsorted_indices)

    def _forward_padded(self, input: Tensor, hx: State | None) -> Any:
        """Return `forward`'s result for a plain tensor, or None to fall back to `nn.LSTM`."""
        if input.dim() not in (2, 3) or not input.is_cpu or input.is_nested:
            return None
        if input.dim() == 2:  # one sequence, with no batch dimension
            time_major = input.unsqueeze(1)
            if hx is not None:
                hx = hx[0].unsqueeze(1), hx[1].unsqueeze(1)
        else:
            time_major = input.transpose(0, 1) if self.batch_first else input
        # A time-major tensor is already in packed order, with the same batch size at every step.
        batch_sizes = torch.full(time_major.shape[:1], time_major.shape[1], device="cpu")
        result = self._run_layers(time_major.flatten(0, 1), batch_sizes, hx)
        if result is None:
            return None
        outputs, (h, c) = result
        if input.dim() == 2:
            return outputs, (h.squeeze(1), c.squeeze(1))
        outputs = outputs.unflatten(0, time_major.shape[:2])
        if self.batch_first:
            outputs = outputs.transpose(0, 1)
        return outputs, (h, c)

    def _run_layers(
        self,
        tokens: Tensor,
        batch_sizes: Tensor,
        hx: State | None,
        sorted_indices: Tensor | None = None,
    ) -> tuple[Tensor, State] | None:
        """Run all layers on packed `tokens`, and return the outputs and the final `(h, c)`.

        Return None if no fast kernel applies, and also if a shape is wrong, so that `nn.LSTM`
        raises its usual error.
        """
        weights = self.all_weights  # one list for each direction of each layer
        directions = 2 if self.bidirectional else 1
        flat_weights = [weight for direction in weights for weight in direction]
        kernel = select_lstm_kernel(self, batch_sizes, [tokens, *(hx or ()), *flat_weights])
        if kernel is None or tokens.shape[1:] != (self.input_size,):
            return None
        if hx is not None:
            shape = len(weights), int(batch_sizes[0]), self.hidden_size
            if [part.shape for part in hx] != [shape, shape]:
                return None
            hx = self.permute_hidden(hx, sorted_indices)

        final_h, final_c = [], []
        for start in range(0, len(weights), directions):
            layer = slice(start, start + directions)
            if start > 0:  # As in `nn.LSTM`, dropout applies only between layers.
                tokens = F.dropout(tokens, self.dropout, self.training)
            state = [part[layer] for part in hx or ()]
            tokens, h, c = lstm_layer(kernel, Layout(batch_sizes), tokens, weights[layer], state)
            final_h.append(h)
            final_c.append(c)
        return tokens, (torch.cat(final_h), torch.cat(final_c))

    def __prepare_scriptable__(self) -> nn.LSTM:
        """Give `torch.jit.script` a plain `nn.LSTM` that shares this module's parameters."""
        if type(self).forward is not LSTM.forward:
            return self  # A plain `nn.LSTM` would silently drop the subclass's own `forward`.
        plain = nn.LSTM.__new__(nn.LSTM)
        vars(plain).update(vars(self))
        return plain


def is_single_layer_lstm(rnn: Any) -> bool:
    """Return True for a one-layer `LSTM` or `nn.LSTM` that isn't subclassed and has no hooks."""
    return is_unmodified(rnn, LSTM, nn.LSTM) and rnn.num_layers == 1


def fastest_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """Run `rnn` on the fastest kernel that applies, and return `[tokens, directions * hidden]`.

    Token `i` has the input `inputs[rows[i]]`. The result equals `packed_rnn`'s, but the fast
    kernels multiply each row of `inputs` by the input weights once, however many tokens share it.
    """
    if is_single_layer_lstm(rnn):
        weights, order = rnn.all_weights, packing.order[0]
        kernel_inputs = inputs.float() if torch.is_autocast_enabled("cpu") else inputs
        flat_weights = [weight for direction in weights for weight in direction]
        kernel = select_lstm_kernel(rnn, packing.batch_sizes, [kernel_inputs, *flat_weights])
        if kernel is not None:
            layout = Layout(packing.batch_sizes, rows[order].long(), order)
            return lstm_layer(kernel, layout, kernel_inputs, weights)[0]
    # Only PyTorch's own layers are given unpacked input here, since a subclass or a hook may expect
    # a PackedSequence. `padless.nn.LSTM` does the same unpacking inside its `forward`.
    is_torch_layer = is_unmodified(rnn, nn.LSTM, nn.GRU, nn.RNN)
    if is_torch_layer and _is_rectangle_on_gpu(inputs, packing.batch_sizes):
        return packed_rnn(partial(run_unpacked, rnn, rnn), inputs, rows, packing)
    return packed_rnn(rnn, inputs, rows, packing)


def _is_rectangle_on_gpu(tokens: Tensor, batch_sizes: Tensor) -> bool:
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
