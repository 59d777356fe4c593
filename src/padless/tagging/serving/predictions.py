"""Turning a batch's logits into each sentence's tags, probabilities and entities."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from padless.batch import Batch
from padless.errors import ModelError
from padless.model.heads import Softmax
from padless.model.network import Network
from padless.nn.crf import Posterior
from padless.nn.packing import Packing
from padless.nn.ragged import to_offsets
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Entity, Tagged


class Predictions(NamedTuple):
    """A batch's predictions for one tag column. Token indices run through all of its sentences."""

    offsets: list[int]  # [sentences + 1]: sentence `i` is the tokens `offsets[i]:offsets[i + 1]`
    tags: list[int]  # [tokens]: the predicted tag ids
    probabilities: list[float]  # [tokens]: the probability of each predicted tag
    entities: Sequence[tuple[int, int, float]]  # (start token, end token, probability)


def transitions_of(head: Softmax, tagset: TagSet) -> Tensor | None:
    """Return the head's transition scores, or None if tags are independent and form no entities.

    An entity's probability is computed by forward-backward, which needs transitions. So a head
    without any gets zeros if its tags do form entities.
    """
    transitions = head.transitions()
    if transitions is None and tagset.has_entities:
        return torch.zeros(len(tagset) + 1, len(tagset) + 1, dtype=torch.float32, device="cpu")
    return transitions


def predictions_for_column(
    scores: Tensor, tags: Tensor, packing: Packing, head: Softmax, tagset: TagSet
) -> Predictions:
    """Return decoded `tags` `[tokens]` with their probabilities and entities, for one tag column.

    `scores` has the column's logits `[tokens, tags]`.
    """
    transitions = transitions_of(head, tagset)
    if transitions is None:
        posterior = None
        marginals = scores.softmax(1)
    else:
        posterior = Posterior(scores, transitions.to(scores), packing)
        marginals = posterior.marginals
    probabilities = marginals.gather(1, tags.unsqueeze(1)).squeeze(1).tolist()
    if math.isnan(sum(probabilities)):
        raise ModelError(
            "the model gives NaN: its weights are damaged, or its training diverged. Train it "
            "again, perhaps with a lower optimizer.lr"
        )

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


def add_predictions(
    sentences: Sequence[Tagged], predictions: list[Predictions], vocabulary: Vocabulary
) -> None:
    """Write the predictions, one `Predictions` for each tag column, into `sentences`.

    The first column goes into a sentence's own fields. If the model has several tag columns, each
    of them, the first included, also gets a `Tagged` in the sentence's `columns`.
    """
    _write_column(sentences, predictions[0], vocabulary.tags)
    if vocabulary.columns:
        first_name, *extra_names = vocabulary.columns
        columns = {first_name: [replace(s, columns=None, features=None) for s in sentences]}
        for name, column_predictions in zip(extra_names, predictions[1:], strict=True):
            columns[name] = [Tagged(s.tokens, offsets=s.offsets) for s in sentences]
            _write_column(columns[name], column_predictions, vocabulary.columns[name])
        for index, sentence in enumerate(sentences):
            sentence.columns = {name: column[index] for name, column in columns.items()}


def _write_column(sentences: Sequence[Tagged], predictions: Predictions, tagset: TagSet) -> None:
    """Set each sentence's tags, scores and entities from the predictions of one tag column."""
    offsets, tag_ids, probabilities, entities = predictions
    names = tagset.names
    tags = [names[tag_id] for tag_id in tag_ids]
    for sentence, (start, end) in zip(sentences, pairwise(offsets), strict=True):
        sentence.tags, sentence.scores = tags[start:end], probabilities[start:end]
    for start, end, score in entities:
        sentence_index = bisect_right(offsets, start) - 1
        sentence, first = sentences[sentence_index], offsets[sentence_index]
        entity_type = tagset.types[tagset.type_of[tag_ids[start]]]
        sentence.entities.append(_entity(sentence, entity_type, start - first, end - first, score))


def _entity(sentence: Tagged, entity_type: str, start: int, end: int, score: float) -> Entity:
    """Return the entity of tokens `start:end`, with character offsets if the sentence has them."""
    tokens = sentence.tokens[start:end]
    if sentence.offsets is None:
        return Entity(entity_type, start, end, " ".join(tokens), score)
    # Rebuild the text, with as many spaces before each token as its offsets leave room for.
    spans = sentence.offsets[start:end]
    gaps = ["", *(" " * (gap_end - gap_start) for (_, gap_start), (gap_end, _) in pairwise(spans))]
    text = "".join(map(str.__add__, gaps, tokens))
    return Entity(entity_type, start, end, text, score, spans[0][0], spans[-1][1])
