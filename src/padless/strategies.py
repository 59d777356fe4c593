"""Pad, mask and pack: the only place that tells them apart.

A strategy turns a batch's sentence lengths into a plan, which the batch carries. A network hands
the plan one bidirectional layer at a time, and gets flat `[tokens, width]` outputs back.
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
from padless.system.validation import Count


@dataclass
class Plan(TensorDataclass, ABC):
    packing: Packing  # every plan has one, because a CRF works on the packed layout

    @property
    @abstractmethod
    def positions(self) -> int:
        """How many positions a layer computes: real tokens and padding."""

    @abstractmethod
    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        """Run a one-layer bidirectional RNN. Token `i` reads `inputs[rows[i]]`."""


@dataclass
class PackPlan(Plan):
    tuned: bool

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
    steps: int
    slots: Tensor  # [2, tokens]: each token's cell in the rectangle, as written and reversed

    @property
    def positions(self) -> int:
        return self.steps * len(self.packing.lengths)

    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        # The backward direction starts in the padding, and that changes its answer.
        with use_reference_kernel(), rnn_precision(inputs.index_select(0, rows)) as tokens:
            steps = int(rnn.batch_first)  # the dimension in which the RNN expects them
            outputs, _ = rnn(self.rectangle(tokens, self.slots[0]).transpose(0, steps))
        return outputs.transpose(0, steps).flatten(0, 1).index_select(0, self.slots[0])

    def rectangle(self, tokens: Tensor, slots: Tensor) -> Tensor:
        """Lay `[tokens, width]` out as `[steps, sentences, width]`, with zeros as padding."""
        cells = tokens.new_zeros(self.positions, tokens.shape[1]).index_copy_(0, slots, tokens)
        return cells.unflatten(0, (self.steps, -1))


@dataclass
class MaskPlan(PadPlan):
    def run(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        # Each direction gets a rectangle in which the padding comes last, where it is harmless.
        with rnn_precision(inputs.index_select(0, rows)) as tokens:
            halves = [
                _one_direction(rnn, weights, self.rectangle(tokens, slots)).index_select(0, slots)
                for weights, slots in zip(rnn.all_weights, self.slots, strict=True)
            ]
        return torch.cat(halves, dim=1)


def _one_direction(rnn: nn.RNNBase, weights: Sequence[Tensor], rectangle: Tensor) -> Tensor:
    """Call the function behind `rnn` (`torch.lstm`, `torch.gru`) on one direction's weights."""
    if not rectangle.is_cpu:
        weights = _end_to_end(weights)
    zeros = rectangle.new_zeros(1, rectangle.shape[1], rnn.hidden_size)
    outputs, *_ = getattr(torch, rnn.mode.lower())(
        rectangle,
        (zeros, zeros) if rnn.mode == "LSTM" else zeros,
        weights,
        has_biases=rnn.bias,
        num_layers=1,
        dropout=0.0,
        train=rnn.training,
        bidirectional=False,
        batch_first=False,
    )
    return outputs.flatten(0, 1)


def _end_to_end(weights: Sequence[Tensor]) -> list[Tensor]:
    """cuDNN wants them alone in one buffer. Else it copies them itself, and warns each time."""
    parts = torch.cat([w.flatten() for w in weights]).split([w.numel() for w in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]


@dataclass
class Pad:
    """Compute on the whole rectangle. A sentence's result depends on its batch."""

    length: Count | None = None  # pad to this many steps, not to the batch's longest sentence
    plan_type = PadPlan

    def plan(self, lengths: Tensor) -> Plan:
        packing = Packing.from_lengths(lengths)
        longest = len(packing.batch_sizes)
        self.check_fits(longest)
        sentence, steps = token_coordinates(lengths.numpy())
        slots = torch.from_numpy(steps * len(lengths) + sentence)
        return self.plan_type(packing, self.length or longest, slots)

    def check_fits(self, longest: int) -> None:
        if self.length is not None and longest > self.length:
            raise ConfigError(
                f"strategy.length is {self.length}, but a sentence has {longest} tokens. "
                "Sentences are never cut: raise it, or leave it out."
            )


class Mask(Pad):
    """Compute on the whole rectangle, but keep the padding from reaching any real token."""

    plan_type = MaskPlan


@dataclass
class Pack:
    """Compute on real tokens only."""

    kernel: str = "auto"  # "torch" keeps PyTorch's own packed kernel on a CPU too

    def __post_init__(self) -> None:
        if self.kernel not in ("auto", "torch"):
            raise ConfigError(f"strategy.kernel must be auto or torch, not {self.kernel!r}")

    def plan(self, lengths: Tensor) -> Plan:
        return PackPlan(Packing.from_lengths(lengths), tuned=self.kernel == "auto")


Strategy = Pad | Pack
STRATEGIES = {"pad": Pad, "mask": Mask, "pack": Pack}
