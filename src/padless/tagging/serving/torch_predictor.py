"""The PyTorch predictor, which collates batches as training does and calls the network on them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from padless.batch import Batch
from padless.data.collate import Collate
from padless.model.heads import Softmax
from padless.model.network import Network
from padless.nn.crf import Posterior
from padless.nn.packing import Packing
from padless.nn.ragged import to_offsets
from padless.nn.subword_pooling import SubwordPooler
from padless.strategies import Pack
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.lexicon import Lexicon
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.token_inputs import token_data_for
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.predictions import (
    Predictions,
    add_predictions,
    refuse_nan_probabilities,
)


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


def predictions_for_column(
    scores: Tensor, tags: Tensor, packing: Packing, head: Softmax, tagset: TagSet
) -> Predictions:
    """Return decoded `tags` `[tokens]` with their probabilities and entities, for one tag column.

    `scores` has the column's logits `[tokens, tags]`.
    """
    transitions = head.transitions()
    if transitions is None and tagset.has_entities:
        # An entity's probability is computed by forward-backward, which needs transitions.
        transitions = scores.new_zeros(len(tagset) + 1, len(tagset) + 1)
    if transitions is None:
        posterior = None
        marginals = scores.softmax(1)
    else:
        posterior = Posterior(scores, transitions.to(scores), packing)
        marginals = posterior.marginals
    probabilities = marginals.gather(1, tags.unsqueeze(1)).squeeze(1).tolist()
    refuse_nan_probabilities(probabilities)

    offsets = to_offsets(packing.lengths).numpy()
    entities = []
    if posterior is not None and tagset.has_entities:
        starts, ends, types = tagset.spans(tags.cpu().numpy(), offsets)
        tag_mask = tagset.type_of == types[:, None]  # [entities, tags]: the tags of each one's type
        arrays = starts, ends, tag_mask, tagset.breaks
        tensors = [torch.from_numpy(array).to(tags.device) for array in arrays]
        span_probabilities = posterior.span_probabilities(*tensors).tolist()
        entities = list(zip(starts.tolist(), ends.tolist(), span_probabilities, strict=True))
    return Predictions(offsets.tolist(), tags.tolist(), probabilities, entities)


def predictions_for_all_columns(
    batch: Batch, scores: Tensor, network: Network, vocabulary: Vocabulary
) -> list[Predictions]:
    """Decode the network's logits, `scores`, and return the predictions for each tag column."""
    # [tag columns, tokens]
    predicted = network.predict(batch, scores).reshape(len(scores), -1).T.contiguous()
    columns = zip(network.split(scores), predicted, network.heads, vocabulary.tagsets, strict=True)
    packing = batch.plan.packing
    return [
        predictions_for_column(column_scores, tags, packing, head, tagset)
        for column_scores, tags, head, tagset in columns
    ]


def tagged_sentences(
    batch: Batch, scores: Tensor, network: Network, vocabulary: Vocabulary
) -> list[Tagged]:
    """Decode the network's logits, `scores`, and return a `Tagged` for each sentence."""
    sentences = [Tagged(tokens) for tokens in batch.sentences()]
    predictions = predictions_for_all_columns(batch, scores, network, vocabulary)
    add_predictions(sentences, predictions, vocabulary)
    return sentences
