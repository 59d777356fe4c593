"""What the collate hands the network. Nothing in it is padded."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from padless.ops.bundle import Bundle
from padless.ops.ragged import Ragged
from padless.strategies import Plan

UNKNOWN = 0  # the number of any word or character that training didn't see
EDGE = 1  # the character that stands before and after each word


@dataclass
class Words(Bundle):
    """All that follows from spelling alone, for each distinct word of a batch."""

    ids: Tensor  # [words]
    counts: Tensor  # [words]: how often training saw the word
    characters: Ragged  # a row of character numbers for each word
    features: Ragged  # a row of feature numbers for each word
    vectors: Tensor  # [words, width]: frozen pretrained vectors; the width may be 0


@dataclass
class Batch(Bundle):
    """Tokens are flat: those of the first sentence, then those of the second, and so on."""

    words: Words
    rows: Tensor  # [tokens]: which of `words` each token is
    tags: Tensor  # [tokens]; empty when the sentences have no tags
    plan: Plan

    @property
    def lengths(self) -> Tensor:
        """`[sentences]`, always on the CPU."""
        return self.plan.packing.lengths

    @property
    def num_tokens(self) -> int:
        return len(self.rows)

    def pack(self, values: Tensor) -> PackedSequence:
        """Turn `[tokens, ...]` into a `PackedSequence`, for any of PyTorch's RNNs."""
        return self.plan.packing.pack(values)

    def unpack(self, packed: PackedSequence) -> Tensor:
        """Turn an RNN's packed output back into `[tokens, ...]`."""
        return self.plan.packing.unpack(packed)
