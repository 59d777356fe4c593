"""Turning a batch's decoded tag ids into each sentence's tags, probabilities and entities."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from padless.errors import ModelError
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Entity, Tagged


class Predictions(NamedTuple):
    """A batch's predictions for one tag column. Token indices run through all of its sentences."""

    offsets: list[int]  # [sentences + 1]: sentence `i` is the tokens `offsets[i]:offsets[i + 1]`
    tags: list[int]  # [tokens]: the predicted tag ids
    probabilities: list[float]  # [tokens]: the probability of each predicted tag
    entities: Sequence[tuple[int, int, float]]  # (start token, end token, probability)


def refuse_nan_probabilities(probabilities: list[float]) -> None:
    """Raise `ModelError` if any of the probabilities is NaN."""
    if math.isnan(sum(probabilities)):
        raise ModelError(
            "the model gives NaN: its weights are damaged, or its training diverged. Train it "
            "again, perhaps with a lower optimizer.lr"
        )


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
