"""The general path: batches as training makes them, through the network itself."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import torch

from padless.batch import Batch
from padless.data.collate import Collate
from padless.data.corpus import Corpus
from padless.data.lexicon import Lexicon
from padless.data.vocabulary import Vocabulary
from padless.formats import Sentence
from padless.formats.tagged import Tagged
from padless.inference.answers import answers_of, fill_in
from padless.model.network import Network
from padless.strategies import Pack


class GeneralPath:
    batch_tokens = 8_192  # in a large batch, few tokens are new words

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.network, self.vocabulary = network, vocabulary

    @torch.inference_mode()
    def tag(self, groups: Sequence[Sequence[Tagged]]) -> None:
        """Fill in the sentences. Each group is a batch, and no sentence may be empty."""
        head, tagset = self.network.head, self.vocabulary.tags
        for group, batch in zip(groups, self.batches(groups), strict=True):
            fill_in(
                group, answers_of(self.network(batch), batch.plan.packing, head, tagset), tagset
            )

    def batches(self, groups: Sequence[Sequence[Tagged]]) -> Iterator[Batch]:
        corpus = Corpus.from_sentences(Sentence(s.tokens) for group in groups for s in group)
        collate = Collate(corpus, Lexicon(corpus.words, self.vocabulary), Pack())
        device, bounds = next(self.network.parameters()).device, [0, *accumulate(map(len, groups))]
        return (collate(range(start, end)).to(device) for start, end in pairwise(bounds))
