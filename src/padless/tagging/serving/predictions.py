"""From a batch's scores to each sentence's tags, probabilities and entities."""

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
    """For a batch, with its tokens counted through all its sentences."""

    offsets: list[int]  # [sentences + 1]
    tags: list[int]
    probabilities: list[float]
    entities: Sequence[tuple[int, int, float]]  # start, end, probability


def transitions_of(head: Softmax, tagset: TagSet) -> Tensor | None:
    """The head's. An entity's probability needs some, even where any tag may follow any."""
    transitions = head.transitions()
    if transitions is None and tagset.has_entities:
        return torch.zeros(len(tagset) + 1, len(tagset) + 1, dtype=torch.float32, device="cpu")
    return transitions


def predictions_for_column(
    scores: Tensor, tags: Tensor, packing: Packing, head: Softmax, tagset: TagSet
) -> Predictions:
    transitions = transitions_of(head, tagset)
    posterior = None if transitions is None else Posterior(scores, transitions.to(scores), packing)
    marginals = scores.softmax(1) if posterior is None else posterior.marginals
    probabilities = marginals.gather(1, tags.unsqueeze(1)).squeeze(1).tolist()
    if math.isnan(sum(probabilities)):
        raise ModelError("the model gives NaN: its weights are damaged, or its training diverged")

    offsets, entities = to_offsets(packing.lengths).numpy(), []
    if posterior is not None and tagset.has_entities:
        starts, ends, types = tagset.spans(tags.cpu().numpy(), offsets)
        arrays = starts, ends, tagset.type_of == types[:, None], tagset.breaks
        found = posterior.span_probabilities(*(torch.from_numpy(a).to(tags.device) for a in arrays))
        entities = list(zip(starts.tolist(), ends.tolist(), found.tolist(), strict=True))
    return Predictions(offsets.tolist(), tags.tolist(), probabilities, entities)


def predictions_for_all_columns(
    batch: Batch, scores: Tensor, network: Network, vocabulary: Vocabulary
) -> list[Predictions]:
    """The answers for each tag column."""
    predicted = network.predict(batch, scores).reshape(len(scores), -1).T.contiguous()
    columns = zip(network.split(scores), predicted, network.heads, vocabulary.tagsets, strict=True)
    packing = batch.plan.packing
    return [
        predictions_for_column(own, tags, packing, head, tagset)
        for own, tags, head, tagset in columns
    ]


def tagged_sentences(
    batch: Batch, scores: Tensor, network: Network, vocabulary: Vocabulary
) -> list[Tagged]:
    sentences = [Tagged(tokens) for tokens in batch.sentences()]
    add_predictions(
        sentences, predictions_for_all_columns(batch, scores, network, vocabulary), vocabulary
    )
    return sentences


def add_predictions(
    sentences: Sequence[Tagged], answers: list[Predictions], vocabulary: Vocabulary
) -> None:
    _fill_in(sentences, answers[0], vocabulary.tags)
    if vocabulary.columns:
        first, *further = vocabulary.columns
        columns = {first: [replace(s, columns=None, features=None) for s in sentences]}
        for name, its_answers in zip(further, answers[1:], strict=True):
            columns[name] = [Tagged(s.tokens, offsets=s.offsets) for s in sentences]
            _fill_in(columns[name], its_answers, vocabulary.columns[name])
        for number, sentence in enumerate(sentences):
            sentence.columns = {name: column[number] for name, column in columns.items()}


def _fill_in(sentences: Sequence[Tagged], answers: Predictions, tagset: TagSet) -> None:
    offsets, tags, probabilities, entities = answers
    names = tagset.names
    named = [names[tag] for tag in tags]
    for sentence, (start, end) in zip(sentences, pairwise(offsets), strict=True):
        sentence.tags, sentence.scores = named[start:end], probabilities[start:end]
    for start, end, score in entities:
        owner = bisect_right(offsets, start) - 1
        sentence, first = sentences[owner], offsets[owner]
        kind = tagset.types[tagset.type_of[tags[start]]]
        sentence.entities.append(_entity(sentence, kind, start - first, end - first, score))


def _entity(sentence: Tagged, kind: str, start: int, end: int, score: float) -> Entity:
    tokens = sentence.tokens[start:end]
    if sentence.offsets is None:
        return Entity(kind, start, end, " ".join(tokens), score)
    spans = sentence.offsets[start:end]
    gaps = ["", *(" " * (after - before) for (_, before), (after, _) in pairwise(spans))]
    text = "".join(map(str.__add__, gaps, tokens))
    return Entity(kind, start, end, text, score, spans[0][0], spans[-1][1])
