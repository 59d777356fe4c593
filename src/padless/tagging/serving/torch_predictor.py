"""The general path: batches as training makes them, through the network itself."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import torch

from padless.batch import Batch
from padless.data.collate import Collate
from padless.model.network import Network
from padless.nn.subword_pooling import SubwordPooler
from padless.strategies import Pack
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.token_inputs import token_data_for
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.predictions import add_predictions, predictions_for_all_columns


class TorchPredictor:
    batch_tokens = 8_192  # in a large batch, few tokens are new words

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.network, self.vocabulary = network, vocabulary
        self._readers: dict[torch.device, SubwordPooler] = {}
        self._reader()  # now, so that the first call is as quick as any

    @torch.inference_mode()
    def tag(self, groups: Sequence[Sequence[Tagged]]) -> None:
        """Fill in the sentences. Each group is a batch, and no sentence may be empty."""
        network, vocabulary = self.network, self.vocabulary
        for group, batch in zip(groups, self.batches(groups), strict=True):
            answers = predictions_for_all_columns(batch, network(batch), network, vocabulary)
            add_predictions(group, answers, vocabulary)

    def batches(self, groups: Sequence[Sequence[Tagged]]) -> Iterator[Batch]:
        sentences = (Sentence(s.tokens, columns=s.features) for group in groups for s in group)
        corpus = Corpus.from_sentences(sentences)
        inputs = token_data_for(corpus, self.vocabulary, reader=self._reader())
        collate = Collate(corpus, Lexicon(corpus.words, self.vocabulary), Pack(), token_data=inputs)
        device, bounds = self._device(), [0, *accumulate(map(len, groups))]
        return (collate(range(start, end)).to(device) for start, end in pairwise(bounds))

    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _reader(self) -> SubwordPooler | None:
        """A frozen transformer runs where the network is."""
        transformer = self.vocabulary.transformer
        if not (transformer and transformer.is_frozen):
            return None
        if (device := self._device()) not in self._readers:
            self._readers = {device: transformer.reader(device)}
        return self._readers[device]
