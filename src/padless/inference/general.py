"""The general path: batches as training makes them, through the network itself."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch

from padless.batch import Batch
from padless.data.collate import Collate
from padless.data.corpus import Corpus
from padless.data.lexicon import Lexicon
from padless.data.vocabulary import Vocabulary
from padless.formats import Sentence
from padless.inference.answers import Answers, answers_of
from padless.model.network import Network
from padless.strategies import Pack

Tokens = list[str]


class GeneralPath:
    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.network, self.vocabulary = network, vocabulary

    @torch.inference_mode()
    def answers(self, sentences: Sequence[Tokens], bounds: list[int]) -> Iterator[Answers]:
        """For each batch `sentences[bounds[i]:bounds[i + 1]]`. No sentence may be empty."""
        head, tagset = self.network.head, self.vocabulary.tags
        for batch in self.batches(sentences, bounds):
            yield answers_of(self.network(batch), batch.plan.packing, head, tagset)

    def batches(self, sentences: Sequence[Tokens], bounds: list[int]) -> Iterator[Batch]:
        corpus = Corpus.from_sentences(map(Sentence, sentences))
        collate = Collate(corpus, Lexicon(corpus.words, self.vocabulary), Pack())
        device = next(self.network.parameters()).device
        return (collate(range(start, end)).to(device) for start, end in pairwise(bounds))
