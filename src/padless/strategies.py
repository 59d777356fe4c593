"""The three strategies for running layers over sentences of different lengths: pad, mask and pack.

A strategy turns a batch's sentence lengths into a `Plan`, which is stored in the batch. The network
calls `plan.run` for each RNN, attention or convolution, and gets flat `[tokens, width]` outputs
back. So the network's code is the same for all three strategies. The plans are in nn/plans.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from padless.errors import ConfigError
from padless.nn.packing import Packing, token_coordinates
from padless.nn.plans import MaskPlan, PackPlan, PadPlan, Plan
from padless.system.validation import PositiveInt


@dataclass
class Pad:
    """The strategy that pads the sentences to one length, and lets the layers read the padding.

    This is the common baseline, and it is inexact: a backward RNN and attention both read the
    padding, so a sentence's output depends on the longest sentence in its batch.

    Args:
        length: Pad every batch to this many tokens. The default is the batch's longest sentence.

    Example:
        >>> import padless
        >>> padless.Pad().plan([2, 5]).positions  # 7 tokens and 3 of padding
        10
        >>> padless.Pad(length=4).check_fits(5)
        Traceback (most recent call last):
        padless.errors.ConfigError: strategy.length is 4, but a sentence has 5 tokens. ...
    """

    length: PositiveInt | None = None
    plan_type = PadPlan

    def plan(self, lengths: Tensor | Sequence[int]) -> Plan:
        """Make the plan for one batch.

        Args:
            lengths: The number of tokens in each sentence, as a list or a tensor.

        Returns:
            A plan that runs layers on the padded batch.
        """
        packing = _packing(lengths)
        longest = len(packing.batch_sizes)
        self.check_fits(longest)
        sentence_of_token, step_of_token = token_coordinates(packing.lengths.numpy())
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
        >>> import padless
        >>> padless.Mask().plan([2, 5]).positions  # 7 tokens and 3 of padding
        10
    """

    plan_type = MaskPlan


@dataclass
class Pack:
    """The strategy that runs the layers on real tokens only, with no padding. It is the default.

    Args:
        kernel: `"auto"` uses this package's faster code. `"torch"` uses PyTorch's own layers: an
            RNN on a `PackedSequence`, and any other layer once for each sentence length.

    Example:
        >>> import padless
        >>> padless.Pack().plan([2, 5]).positions  # 7 tokens and no padding
        7
    """

    kernel: str = "auto"

    def __post_init__(self) -> None:
        if self.kernel not in ("auto", "torch"):
            raise ConfigError(f"strategy.kernel must be auto or torch, not {self.kernel!r}")

    def plan(self, lengths: Tensor | Sequence[int]) -> Plan:
        """Make the plan for one batch.

        Args:
            lengths: The number of tokens in each sentence, as a list or a tensor.

        Returns:
            A plan that runs layers on the packed batch.
        """
        return PackPlan(_packing(lengths), tuned=self.kernel == "auto")


def _packing(lengths: Tensor | Sequence[int]) -> Packing:
    return Packing.from_lengths(torch.as_tensor(lengths, dtype=torch.long, device="cpu"))


Strategy = Pad | Pack  # This includes Mask, which is a subclass of Pad.
STRATEGIES = {"pad": Pad, "mask": Mask, "pack": Pack}
