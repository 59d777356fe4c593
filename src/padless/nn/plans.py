"""Plans, which run a layer over one batch by padding, masking or packing.

The strategies in `strategies.py` make them. Each plan has a method for each kind of layer, and all
of those take and return flat `[tokens, width]` tensors, sequence after sequence.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from padless.nn.conv import Conv1d, check_keeps_lengths, convolve_rectangle, convolve_tokens
from padless.nn.fastest_rnn import fastest_rnn
from padless.nn.kernels.dispatch import is_unmodified
from padless.nn.kernels.rnn_reference import packed_rnn, rnn_precision, use_reference_kernel
from padless.nn.masked_rnn import masked_rnn
from padless.nn.packing import Packing
from padless.nn.rectangles import (
    map_equal_lengths,
    real_token_mask,
    to_padded,
    to_steps_first,
    to_tokens,
)
from padless.nn.self_attention import uses_rectangle
from padless.nn.tensor_dataclass import TensorDataclass
from padless.nn.transformer import TransformerEncoder, encode_rectangle, encode_tokens


@dataclass
class LayerCalls:
    """How many layers a plan has served with padding, and how many with real tokens only."""

    padded: int = 0
    packed: int = 0

    @property
    def padded_share(self) -> float:
        """The fraction of the calls that computed on padding."""
        return self.padded / max(1, self.padded + self.packed)


@dataclass
class Plan(TensorDataclass, ABC):
    """Runs layers over one batch by padding, masking or packing. A strategy's `plan` makes one.

    Args:
        packing: The batch's lengths and packed layout. Even a plan that pads has this, because
            the CRF works on the packed layout.
        calls: Counts the calls of `run` and `pad`, so that a run can report how much padding it
            computed on. The copy that `to` makes shares this count.

    Example:
        >>> import padless
        >>> import torch
        >>> plan = padless.Pack().plan([2, 3])  # two sentences, five tokens
        >>> rnn = padless.nn.GRU(4, 8, bidirectional=True)
        >>> tokens = plan.run(rnn, torch.randn(5, 4))
        >>> padded, mask = plan.pad(tokens)
        >>> padded.shape, mask.tolist()
        (torch.Size([2, 3, 16]), [[True, True, False], [True, True, True]])
        >>> plan.unpad(padded).equal(tokens)
        True
    """

    packing: Packing
    calls: LayerCalls = field(default_factory=LayerCalls, kw_only=True)

    @property
    @abstractmethod
    def positions(self) -> int:
        """The number of positions that `run` computes: the real tokens plus any padding."""

    @property
    def computed_positions(self) -> float:
        """The mean number of positions that the calls of `run` and `pad` so far have computed."""
        if self._has_own_run:
            return self.positions
        padding = self._padded_length * len(self.packing.lengths) - self._num_tokens
        return self._num_tokens + padding * self.calls.padded_share

    @property
    def is_used(self) -> bool:
        """Whether `run` or `pad` has been called. If not, the strategy has had no effect."""
        return self._has_own_run or self.calls != LayerCalls()

    def run(
        self, rnn: nn.Module, inputs: Tensor, rows: Tensor | None = None, *, is_causal: bool = False
    ) -> Tensor:
        """Run a layer over the batch's sentences.

        Args:
            rnn: The layer. Despite the name, it may be an `LSTM`, `GRU`, `RNN`,
                `TransformerEncoder` or `Conv1d`, whether PyTorch's or this package's.
            inputs: `[tokens, input_size]`, sentence after sentence. With `rows`, it is any
                `[vectors, input_size]`, so that tokens of the same word can share a vector.
            rows: `[tokens]`: the input of token `i` is `inputs[rows[i]]`.
            is_causal: For a `TransformerEncoder`, whether a token sees no later tokens.

        Returns:
            `[tokens, output_size]`, sentence after sentence, with no padding.

        Raises:
            TypeError: If the layer is of another kind. Use `pad` and `unpad` for it.
            ValueError: If the inputs don't fit the batch, or the layer would change its lengths.
        """
        layer: Any = rnn  # The argument keeps its old name, since callers may pass it by keyword.
        self._check_num_tokens(inputs if rows is None else rows)
        if is_causal and not isinstance(layer, nn.TransformerEncoder):
            raise ValueError(f"is_causal is for a TransformerEncoder, not a {type(layer).__name__}")
        if isinstance(layer, nn.TransformerEncoder | nn.Conv1d):
            tokens = inputs if rows is None else inputs.index_select(0, rows)
            if isinstance(layer, nn.TransformerEncoder):
                return self._run_attention(layer, tokens, is_causal)
            check_keeps_lengths(layer)
            return self._run_conv(layer, tokens)
        # Every RNN has a `hidden_size`, also inside a wrapper such as that of `torch.compile`.
        if not any(hasattr(module, "hidden_size") for module in layer.modules()):
            raise TypeError(
                f"plan.run takes one RNN, TransformerEncoder or Conv1d, not a "
                f"{type(layer).__name__}. If it holds such layers, run them one at a time. Call a "
                "layer that reads single tokens directly, and any other between plan.pad and "
                "plan.unpad."
            )
        if rows is None:
            rows = torch.arange(len(inputs), device=inputs.device)
        return self._run_rnn(layer, inputs, rows)

    def pad(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Pad the sentences, for a layer that `run` doesn't take. This works under any strategy.

        Args:
            tokens: `[tokens, ...]`, sentence after sentence.

        Returns:
            The padded tensor `[sentences, longest, ...]`, with zeros after each sentence, and a
            mask `[sentences, longest]` that is True at real tokens. PyTorch's `key_padding_mask`
            is the opposite, `~mask`. If the strategy has a fixed `length`, that is `longest`.
        """
        self._check_num_tokens(tokens)
        self.calls.padded += 1
        is_real = real_token_mask(self.packing.lengths, self._padded_length)
        return to_padded(tokens, is_real), is_real.to(tokens.device)

    def unpad(self, padded: Tensor) -> Tensor:
        """Drop the padding again.

        Args:
            padded: `[sentences, longest, ...]`: the tensor from `pad`, or a layer's output for it.

        Returns:
            `[tokens, ...]`, sentence after sentence.
        """
        is_real = real_token_mask(self.packing.lengths, self._padded_length)
        if not isinstance(padded, Tensor):
            raise TypeError("plan.unpad takes the padded tensor alone, without its mask")
        if padded.shape[:2] != is_real.shape:
            sentences, steps = is_real.shape
            raise ValueError(
                f"plan.unpad needs [{sentences} sentences, {steps} steps, ...], as plan.pad gives, "
                f"not {list(padded.shape)}"
            )
        return to_tokens(padded, is_real)

    @property
    def _has_own_run(self) -> bool:
        """True for a user's subclass that overrides `run`, whose calls can't be counted."""
        return type(self).run is not Plan.run

    @property
    def _num_tokens(self) -> int:
        return self.packing.order.shape[1]

    @property
    def _padded_length(self) -> int:
        return len(self.packing.batch_sizes)

    def _check_num_tokens(self, values: Tensor) -> None:
        if not isinstance(values, Tensor):
            raise TypeError(
                f"a plan takes a flat tensor, sentence after sentence, not a "
                f"{type(values).__name__}. `plan.packing.unpack` converts a PackedSequence."
            )
        if len(values) != self._num_tokens:
            raise ValueError(
                f"the plan is for {self._num_tokens} tokens, so it needs a flat tensor with as "
                f"many rows, not {list(values.shape)}"
            )

    # These three aren't abstract, so that a subclass may override `run` instead of them.

    def _run_rnn(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def _run_attention(self, encoder: Any, tokens: Tensor, is_causal: bool) -> Tensor:
        raise NotImplementedError

    def _run_conv(self, conv: nn.Conv1d, tokens: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass
class PackPlan(Plan):
    """Runs layers on the real tokens only.

    A layer with hooks or a subclass is called, so that its own code runs. PyTorch's attention and
    convolution take no packed input, so they are then called once for each sentence length.
    """

    tuned: bool  # True to use this package's faster code, False for PyTorch's own.

    @property
    def positions(self) -> int:
        return self._num_tokens

    def _run_rnn(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        self.calls.packed += 1
        if self.tuned:
            return fastest_rnn(rnn, inputs, rows, self.packing)
        with use_reference_kernel():
            return packed_rnn(rnn, inputs, rows, self.packing)

    def _run_attention(self, encoder: Any, tokens: Tensor, is_causal: bool) -> Tensor:
        self.calls.packed += 1
        lengths = self.packing.lengths
        is_plain = is_unmodified(encoder, TransformerEncoder, nn.TransformerEncoder)
        can_pack = is_plain or isinstance(encoder, TransformerEncoder)
        if not self.tuned or not can_pack:
            encode = partial(encode_rectangle, encoder, is_causal=is_causal)
            return map_equal_lengths(encode, tokens, lengths)
        if uses_rectangle(tokens, lengths):  # Attention then counts as a padded layer of its own.
            self.calls.padded += 1
        if is_plain:
            return encode_tokens(encoder, tokens, lengths, is_causal)
        options = {"is_causal": True} if is_causal else {}
        return self.packing.unpack(encoder(self.packing.pack(tokens), **options))

    def _run_conv(self, conv: nn.Conv1d, tokens: Tensor) -> Tensor:
        self.calls.packed += 1
        if self.tuned and is_unmodified(conv, Conv1d, nn.Conv1d) and conv.padding_mode == "zeros":
            return convolve_tokens(conv, tokens, self.packing.lengths)
        if self.tuned and isinstance(conv, Conv1d):
            return self.packing.unpack(conv(self.packing.pack(tokens)))
        return map_equal_lengths(partial(convolve_rectangle, conv), tokens, self.packing.lengths)


@dataclass
class PadPlan(Plan):
    """Runs layers on a zero-padded tensor, and lets them read the padding."""

    steps: int  # the padded length
    # [2, tokens]: each token's index in a flattened `[steps, sentences]` tensor, for an RNN. Row 0
    # is for the sentences in reading order, and row 1 is for each sentence reversed.
    slots: Tensor

    @property
    def positions(self) -> int:
        return self.steps * len(self.packing.lengths)

    @property
    def _padded_length(self) -> int:
        return self.steps

    def _run_rnn(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        # The backward direction reads the padding before the real tokens, which changes its output.
        self.calls.padded += 1
        time_dim = 1 if rnn.batch_first else 0
        with use_reference_kernel(), rnn_precision(inputs.index_select(0, rows)) as tokens:
            padded = to_steps_first(tokens, self.slots[0], self.steps, len(self.packing.lengths))
            outputs, _ = rnn(padded.transpose(0, time_dim))
        return outputs.transpose(0, time_dim).flatten(0, 1).index_select(0, self.slots[0])

    def _run_attention(self, encoder: Any, tokens: Tensor, is_causal: bool) -> Tensor:
        # With no mask, each token attends to the padding too.
        padded, _ = self.pad(tokens)
        return self.unpad(encode_rectangle(encoder, padded, is_causal))

    def _run_conv(self, conv: nn.Conv1d, tokens: Tensor) -> Tensor:
        # The convolution reads the padding. With the default `padding_mode` that is harmless, since
        # a sentence alone has zeros beyond its ends too.
        padded, _ = self.pad(tokens)
        return self.unpad(convolve_rectangle(conv, padded))


@dataclass
class MaskPlan(PadPlan):
    """Runs layers on padded tensors in such a way that the padding can't affect a real token."""

    def _run_rnn(self, rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> Tensor:
        self.calls.padded += 1
        with rnn_precision(inputs.index_select(0, rows)) as tokens:
            return masked_rnn(rnn, tokens, self.slots, self.steps, len(self.packing.lengths))

    def _run_attention(self, encoder: Any, tokens: Tensor, is_causal: bool) -> Tensor:
        padded, is_real = self.pad(tokens)
        return self.unpad(encode_rectangle(encoder, padded, is_causal, is_padding=~is_real))

    def _run_conv(self, conv: nn.Conv1d, tokens: Tensor) -> Tensor:
        if conv.padding_mode == "zeros":
            return super()._run_conv(conv, tokens)
        # The other modes copy a sentence's own last tokens, which no mask can point them to.
        self.calls.packed += 1
        return map_equal_lengths(partial(convolve_rectangle, conv), tokens, self.packing.lengths)
