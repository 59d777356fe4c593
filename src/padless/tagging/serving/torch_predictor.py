"""The PyTorch predictor, which collates batches as training does and calls the network on them."""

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
    """Tags sentences with any network on any device. The compiled predictor must match this one."""

    # The most tokens that the caller should put in one batch. Each distinct word of a batch is
    # embedded once, so a large batch costs less per token.
    batch_tokens = 8_192

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.network = network
        self.vocabulary = vocabulary
        self._transformer_by_device: dict[torch.device, SubwordPooler] = {}
        self._frozen_transformer()  # Build it here, so that the first call to `tag` isn't slower.

    @torch.inference_mode()
    def tag(self, groups: Sequence[Sequence[Tagged]]) -> None:
        """Write predictions into the sentences. Each group is a batch. No sentence may be empty."""
        network, vocabulary = self.network, self.vocabulary
        for group, batch in zip(groups, self.batches(groups), strict=True):
            predictions = predictions_for_all_columns(batch, network(batch), network, vocabulary)
            add_predictions(group, predictions, vocabulary)

    def batches(self, groups: Sequence[Sequence[Tagged]]) -> Iterator[Batch]:
        """Collate each group of sentences into a packed `Batch` on the network's device."""
        sentences = (Sentence(s.tokens, columns=s.features) for group in groups for s in group)
        corpus = Corpus.from_sentences(sentences)
        inputs = token_data_for(corpus, self.vocabulary, frozen_encoder=self._frozen_transformer())
        collate = Collate(corpus, Lexicon(corpus.words, self.vocabulary), Pack(), token_data=inputs)
        device = self._device()
        bounds = [0, *accumulate(map(len, groups))]
        return (collate(range(start, end)).to(device) for start, end in pairwise(bounds))

    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _frozen_transformer(self) -> SubwordPooler | None:
        """Return the model's frozen transformer on the network's device, or None if it has none."""
        transformer = self.vocabulary.transformer
        if not (transformer and transformer.is_frozen):
            return None
        device = self._device()
        if device not in self._transformer_by_device:
            # Replacing the dict frees the copy on the network's previous device.
            self._transformer_by_device = {device: transformer.frozen_encoder(device)}
        return self._transformer_by_device[device]
