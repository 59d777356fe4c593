"""The three strategies for running an RNN over sentences of different lengths: pad, mask and pack.

A strategy turns a batch's sentence lengths into a `Plan`, which is stored in the batch. The network
calls `plan.run` for each bidirectional layer, and gets flat `[tokens, width]` outputs back. So the
network's code is the same for all three strategies.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from padless.errors import ConfigError
from padless.nn.kernels.lstm_reference import packed_rnn, rnn_precision, use_reference_kernel
from padless.nn.lstm import fastest_rnn
from padless.nn.packing import Packing, token_coordinates
from padless.nn.tensor_dataclass import TensorDataclass
from padless.system.validation import PositiveInt


@dataclass
class Plan(TensorDataclass, ABC):
    """Runs an RNN over one batch by padding, masking or packing. A strategy's `plan` makes one.

    Args:
        packing: The batch's lengths and packed layout. Even a plan that pads has this, because
            the CRF works on the packed layout.

    Example:
        >>> import torch
        >>> from padless.strategies import Pack
        >>> plan = Pack().plan(torch.tensor([2, 3]))  # two sentences, five tokens
        >>> rnn = torch.nn.LSTM(4, 8, bidirectional=True)
        >>> plan.run(rnn, torch.randn(5, 4), torch.arange(5)).shape
        torch.Size([5, 16])
    """

    packing: Packing

    @property
    @abstractmethod
    def positions(self) -> int:
        """The number of positions that a layer computes: the real tokens plus any padding."""

    @abstractmethod
    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        """Run an RNN over the batch's sentences.

        Args:
            rnn: A one-layer bidirectional `nn.LSTM`, `nn.GRU` or `nn.RNN`.
            inputs: `[vectors, input_size]`. Tokens of the same word can share a vector.
            rows: `[tokens]`: the input of token `i` is `inputs[rows[i]]`. If `inputs` already has
                a vector for each token, pass `torch.arange(len(inputs))`.

        Returns:
            `[tokens, 2 * hidden_size]`, sentence after sentence, with no padding.
        """


@dataclass
class PackPlan(Plan):
    """Runs an RNN on the real tokens only, in the layout of a `PackedSequence`."""

    tuned: bool  # True to use this package's faster LSTM kernels, False for torch's own.

    @property
    def positions(self) -> int:
        return self.packing.order.shape[1]

    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        if self.tuned:
            return fastest_rnn(rnn, inputs, rows, self.packing)
        with use_reference_kernel():
            return packed_rnn(rnn, inputs, rows, self.packing)


@dataclass
class PadPlan(Plan):
    """Runs an RNN on a zero-padded `[steps, sentences, width]` tensor, padding included."""

    steps: int  # the padded length
    # [2, tokens]: each token's index in the flattened padded tensor. Row 0 is for the sentences in
    # reading order, and row 1 is for each sentence reversed.
    slots: Tensor

    @property
    def positions(self) -> int:
        return self.steps * len(self.packing.lengths)

    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        # The backward direction reads the padding before the real tokens, which changes its output.
        time_dim = 1 if rnn.batch_first else 0
        with use_reference_kernel(), rnn_precision(inputs.index_select(0, rows)) as tokens:
            outputs, _ = rnn(self.pad(tokens, self.slots[0]).transpose(0, time_dim))
        return outputs.transpose(0, time_dim).flatten(0, 1).index_select(0, self.slots[0])

    def pad(self, tokens: Tensor, slots: Tensor) -> Tensor:
        """Turn `[tokens, width]` into a zero-padded `[steps, sentences, width]` tensor."""
        padded = tokens.new_zeros(self.positions, tokens.shape[1]).index_copy_(0, slots, tokens)
        return padded.unflatten(0, (self.steps, -1))


@dataclass
class MaskPlan(PadPlan):
    """Runs an RNN on padded tensors in such a way that the padding can't affect a real token."""

    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        # The two directions run separately, and the backward one gets each sentence reversed. Both
        # then reach the padding after the real tokens, and the outputs for the padding are dropped.
        with rnn_precision(inputs.index_select(0, rows)) as tokens:
            directions = [
                _run_one_direction(rnn, weights, self.pad(tokens, slots)).index_select(0, slots)
                for weights, slots in zip(rnn.all_weights, self.slots, strict=True)
            ]
        return torch.cat(directions, dim=1)


def _run_one_direction(rnn: nn.RNNBase, weights: Sequence[Tensor], padded: Tensor) -> Tensor:
    """Run one direction's weights over `padded`, and return `[steps * sentences, hidden_size]`."""
    if not padded.is_cpu:
        weights = _in_one_buffer(weights)
    zeros = padded.new_zeros(1, padded.shape[1], rnn.hidden_size)
    initial_state = (zeros, zeros) if rnn.mode == "LSTM" else zeros
    rnn_function = getattr(torch, rnn.mode.lower())  # torch.lstm for nn.LSTM, torch.gru for nn.GRU
    outputs, *_ = rnn_function(
        padded,
        initial_state,
        weights,
        has_biases=rnn.bias,
        num_layers=1,
        dropout=0.0,
        train=rnn.training,
        bidirectional=False,
        batch_first=False,
    )
    return outputs.flatten(0, 1)


def _in_one_buffer(weights: Sequence[Tensor]) -> list[Tensor]:
    """Copy the weights into one contiguous buffer, and return views of that buffer.

    cuDNN needs this layout. Without it, PyTorch makes the copy itself and warns on every call.
    """
    buffer = torch.cat([weight.flatten() for weight in weights])
    parts = buffer.split([weight.numel() for weight in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]


@dataclass
class Pad:
    """The strategy that pads the sentences to one length, and runs the RNN over the padding too.

    This is the common baseline, and it is inexact: the backward direction reads the padding, so a
    sentence's output depends on the longest sentence in its batch.

    Args:
        length: Pad every batch to this many tokens. The default is the batch's longest sentence.

    Example:
        >>> import torch
        >>> from padless.strategies import Pad
        >>> Pad().plan(torch.tensor([2, 5])).positions  # 7 tokens and 3 of padding
        10
        >>> Pad(length=4).check_fits(5)
        Traceback (most recent call last):
        padless.errors.ConfigError: strategy.length is 4, but a sentence has 5 tokens. ...
    """

    length: PositiveInt | None = None
    plan_type = PadPlan

    def plan(self, lengths: Tensor) -> Plan:
        """Make the plan for one batch.

        Args:
            lengths: `[sentences]`, on the CPU: the number of tokens in each sentence.

        Returns:
            A plan that runs an RNN on the padded batch.
        """
        packing = Packing.from_lengths(lengths)
        longest = len(packing.batch_sizes)
        self.check_fits(longest)
        sentence_of_token, step_of_token = token_coordinates(lengths.numpy())
        slots = torch.from_numpy(step_of_token * len(lengths) + sentence_of_token)
        return self.plan_type(packing, self.length or longest, slots)

    def check_fits(self, longest: int) -> None:
        """Check that no sentence is longer than the fixed `length`, if one is set.

        Args:
            longest: The number of tokens in the longest sentence.

        Raises:
            ConfigError: If that sentence doesn't fit.
        """
        if self.length is not None and longest > self.length:
            raise ConfigError(
                f"strategy.length is {self.length}, but a sentence has {longest} tokens. "
                "Sentences are never truncated, so increase strategy.length or leave it unset."
            )


class Mask(Pad):
    """The strategy that pads the sentences, but keeps the padding from affecting any real token.

    It gives the same outputs as `Pack`, but still spends compute on the padding.

    Args:
        length: Pad every batch to this many tokens. The default is the batch's longest sentence.

    Example:
        >>> import torch
        >>> from padless.strategies import Mask
        >>> Mask().plan(torch.tensor([2, 5])).positions  # 7 tokens and 3 of padding
        10
    """

    plan_type = MaskPlan


@dataclass
class Pack:
    """The strategy that runs the RNN on real tokens only, with no padding. It is the default.

    Args:
        kernel: `"auto"` uses this package's faster LSTM kernels on a CPU. `"torch"` always uses
            the reference kernel, which is torch's own `nn.LSTM`.

    Example:
        >>> import torch
        >>> from padless.strategies import Pack
        >>> Pack().plan(torch.tensor([2, 5])).positions  # 7 tokens and no padding
        7
    """

    kernel: str = "auto"

    def __post_init__(self) -> None:
        if self.kernel not in ("auto", "torch"):
            raise ConfigError(f"strategy.kernel must be auto or torch, not {self.kernel!r}")

    def plan(self, lengths: Tensor) -> Plan:
        """Make the plan for one batch.

        Args:
            lengths: `[sentences]`, on the CPU: the number of tokens in each sentence.

        Returns:
            A plan that runs an RNN on the packed batch.
        """
        return PackPlan(Packing.from_lengths(lengths), tuned=self.kernel == "auto")


Strategy = Pad | Pack  # This includes Mask, which is a subclass of Pad.
STRATEGIES = {"pad": Pad, "mask": Mask, "pack": Pack}
