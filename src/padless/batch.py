"""What the collate hands the network. Nothing in it is padded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from padless.data.sampler import Step
from padless.nn.ragged import Ragged
from padless.nn.subword_pooling import SubwordBatch
from padless.nn.tensor_dataclass import ON_CPU, TensorDataclass
from padless.strategies import Plan

UNKNOWN = 0  # the number of any word or character that training didn't see
EDGE = 1  # the character that stands before and after each word


@dataclass
class Words(TensorDataclass):
    """All that follows from spelling alone, for each distinct word of a batch."""

    ids: Tensor  # [words]
    counts: Tensor  # [words]: how often training saw the word
    characters: Ragged  # a row of character numbers for each word
    features: Ragged  # a row of feature numbers for each word
    vectors: Tensor  # [words, width]: frozen pretrained vectors; the width may be 0


class Numbering(NamedTuple):
    """What a batch's numbers stand for."""

    vocabulary: str  # its fingerprint
    tags: tuple[str, ...]  # the vocabulary's tags, then any that training never saw


UNNAMED = Numbering("", ())


@dataclass
class Targets(TensorDataclass):
    """One tag column of a batch. A `Batch` has the first column's fields as its own."""

    tags: Tensor
    numbering: Numbering
    unrepaired: Tensor | None


@dataclass
class Batch(TensorDataclass):
    """Tokens are flat: those of the first sentence, then those of the second, and so on."""

    words: Words
    rows: Tensor  # [tokens]: which of `words` each token is
    tags: Tensor  # [tokens]; empty when the sentences have no tags
    plan: Plan
    spellings: Sequence[str] = ()  # of `words`
    numbering: Numbering = UNNAMED
    step: Step | None = None
    unrepaired: Tensor | None = None  # [tokens]: only if the split's tags break their scheme
    lost_entities: int = 0  # gold entities that `tags` lack, since their edges are no token's
    further: Sequence[Targets] = ()  # the tag columns after the first
    features: Tensor | None = None  # [tokens, feature columns]
    context: Tensor | None = None  # [tokens, width]: a frozen transformer's vectors
    windows: Sequence[SubwordBatch] = ()  # or else the subwords, for one that is being fine-tuned
    # [sentences], on the CPU: each one's index in the split that TaggingData was given
    sentence_ids: Tensor = field(default_factory=lambda: torch.arange(0), metadata=ON_CPU)

    @property
    def targets(self) -> list[Targets]:
        """The gold tags of each tag column."""
        return [Targets(self.tags, self.numbering, self.unrepaired), *self.further]

    @property
    def all_tags(self) -> Tensor:
        """`tags` or, with several tag columns, `[tokens, columns]`."""
        if not self.further:
            return self.tags
        return torch.stack([column.tags for column in self.targets], dim=1)

    def of_column(self, number: int) -> "Batch":
        """The batch with that tag column's `tags`."""
        return replace(self, **vars(self.further[number - 1]), further=()) if number else self

    @property
    def written_tags(self) -> Tensor:
        """`tags` as the file has them, for scoring. A loss needs them repaired."""
        return self.tags if self.unrepaired is None else self.unrepaired

    @property
    def lengths(self) -> Tensor:
        """`[sentences]`, always on the CPU."""
        return self.plan.packing.lengths

    @property
    def num_tokens(self) -> int:
        return len(self.rows)

    @property
    def tag_names(self) -> tuple[str, ...]:
        """The name of each number in `tags`."""
        return self.numbering.tags

    def sentences(self) -> list[list[str]]:
        """Each sentence's tokens, as text."""
        tokens = (self.spellings[row] for row in self.rows.tolist())
        return [list(islice(tokens, length)) for length in self.lengths.tolist()]

    def to(self, *args: Any, **kwargs: Any) -> "Batch":
        if len(args) == 1 and isinstance(args[0], str | torch.device) and not kwargs:
            device = torch.device(args[0])
            if device == self.rows.device:  # as on a CPU, in every step
                return self
            # As Lightning moves bare tensors. A copy to these two may be read before it is done.
            kwargs = {"non_blocking": device.type not in ("cpu", "mps")}
        return super().to(*args, **kwargs)

    def pack(self, values: Tensor) -> PackedSequence:
        """Turn `[tokens, ...]` into a `PackedSequence`, for any of PyTorch's RNNs."""
        return self.plan.packing.pack(values)

    def unpack(self, packed: PackedSequence) -> Tensor:
        """Turn an RNN's packed output back into `[tokens, ...]`."""
        return self.plan.packing.unpack(packed)
