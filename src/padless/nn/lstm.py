"""`nn.LSTM`, on a faster kernel."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence

from padless.nn.kernels.dispatch import is_being_traced, is_unmodified, select_lstm_kernel
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.lstm_autograd import lstm_layer
from padless.nn.kernels.lstm_reference import packed_rnn
from padless.nn.packing import Packing

State = tuple[Tensor, Tensor]


class LSTM(nn.LSTM):
    """An `nn.LSTM` in its arguments, state dict, inputs and results, but faster on a CPU.

    Our kernel takes packed and rectangular fp32 input. All else goes to `nn.LSTM` itself: other
    devices and dtypes, autocast, projections, tracing, export and `torch.compile`.
    """

    def forward(self, input: Any, hx: State | None = None) -> Any:
        if isinstance(input, fx.Proxy):  # torch.fx would step into any module that isn't torch's
            tracer: Any = input.tracer
            return tracer.create_proxy("call_module", tracer.path_of_module(self), (input, hx), {})
        is_pair = isinstance(hx, (tuple, list)) and len(hx) == 2
        is_ours = (hx is None or is_pair) and not (
            is_being_traced() or torch.is_autocast_enabled("cpu")
        )
        run = self._packed if isinstance(input, PackedSequence) else self._rectangular
        return (is_ours and run(input, hx)) or super().forward(input, hx)

    def _packed(self, input: PackedSequence, hx: State | None) -> Any:
        tokens, batch_sizes, longest_first, as_given = input
        if results := self._layers(tokens, batch_sizes, hx, longest_first):
            outputs, state = results
            return PackedSequence(outputs, *input[1:]), self.permute_hidden(state, as_given)
        return None

    def _rectangular(self, input: Tensor, hx: State | None) -> Any:
        """A rectangle is packed already: all of its steps have one size."""
        if input.dim() not in (2, 3) or not input.is_cpu or input.is_nested:
            return None
        if input.dim() == 2:  # one sentence, with no dimension for the batch
            steps, hx = input.unsqueeze(1), hx and (hx[0].unsqueeze(1), hx[1].unsqueeze(1))
        else:
            steps = input.transpose(0, 1) if self.batch_first else input
        batch_sizes = torch.full(steps.shape[:1], steps.shape[1], device="cpu")
        if not (results := self._layers(steps.flatten(0, 1), batch_sizes, hx)):
            return None
        outputs, (h, c) = results
        if input.dim() == 2:
            return outputs, (h.squeeze(1), c.squeeze(1))
        outputs = outputs.unflatten(0, steps.shape[:2])
        return outputs.transpose(0, 1) if self.batch_first else outputs, (h, c)

    def _layers(
        self, tokens: Tensor, batch_sizes: Tensor, hx: State | None, order: Tensor | None = None
    ) -> tuple[Tensor, State] | None:
        """None leaves it to PyTorch, which also has the words for input of a wrong shape."""
        weights, directions = self.all_weights, 1 + self.bidirectional
        flat = [weight for each in weights for weight in each]
        kernel = select_lstm_kernel(self, batch_sizes, [tokens, *(hx or ()), *flat])
        if kernel is None or tokens.shape[1:] != (self.input_size,):
            return None
        if hx is not None:
            shape = len(weights), int(batch_sizes[0]), self.hidden_size
            if [part.shape for part in hx] != [shape, shape]:
                return None
            hx = self.permute_hidden(hx, order)

        last_h, last_c = [], []
        for first in range(0, len(weights), directions):
            layer = slice(first, first + directions)
            if first:
                tokens = F.dropout(tokens, self.dropout, self.training)
            state = [part[layer] for part in hx or ()]
            tokens, h, c = lstm_layer(kernel, Layout(batch_sizes), tokens, weights[layer], state)
            last_h.append(h)
            last_c.append(c)
        return tokens, (torch.cat(last_h), torch.cat(last_c))

    def __prepare_scriptable__(self) -> nn.LSTM:
        """`torch.jit.script` gets a plain `nn.LSTM` with the same parameters."""
        if type(self).forward is not LSTM.forward:  # which would lose a subclass's work
            return self
        plain = nn.LSTM.__new__(nn.LSTM)
        vars(plain).update(vars(self))
        return plain


def is_single_layer_lstm(rnn: Any) -> bool:
    return is_unmodified(rnn, LSTM, nn.LSTM) and rnn.num_layers == 1


def fastest_rnn(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    """The same as `packed_rnn`. Where tokens share a row of `inputs`, they share its projection."""
    if is_single_layer_lstm(rnn):
        weights, order = rnn.all_weights, packing.order[0]
        given = inputs.float() if torch.is_autocast_enabled("cpu") else inputs
        flat = [weight for each in weights for weight in each]
        if kernel := select_lstm_kernel(rnn, packing.batch_sizes, [given, *flat]):
            layout = Layout(packing.batch_sizes, rows[order].long(), order)
            return lstm_layer(kernel, layout, given, weights)[0]
    return packed_rnn(rnn, inputs, rows, packing)
