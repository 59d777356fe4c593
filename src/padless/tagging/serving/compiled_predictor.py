"""The short path: `Network.forward` and the head's answer, for the built-in parts on a CPU.

All that follows from a word's spelling, up to the first LSTM's gates, is worked out once and
cached. The rest is a few calls into C. There is no corpus, no batch and no plan.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from padless.nn.kernels import inference
from padless.nn.kernels.crf_decode import Decoder
from padless.nn.packing import Packing
from padless.system.threads import for_each
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.tagged import Tagged
from padless.tagging.serving.predictions import (
    Predictions,
    add_predictions,
    predictions_for_column,
    transitions_of,
)
from padless.tagging.serving.word_cache import WordCache
from padless.tagging.serving.word_encoder import WordEncoder

Scores = list[np.ndarray]  # for each tag column, [tokens, tags]


class CompiledPredictor:
    """For a network that `select_predictor.py` has found to suit it. It has a copy of the weights."""

    batch_tokens = 4_096

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.vocabulary, self._network = vocabulary, network
        embedder, heads = network.embedder, network.heads
        self._spell = WordEncoder(vocabulary)
        self._embed = inference.Embeddings(embedder.words, embedder.characters, embedder.features)
        self._pretrained = embedder.pretrained and inference.Linear.of(embedder.pretrained)
        self._first, *self._others = map(inference.BiLSTM, network.encoder.layers)
        self._outputs = [inference.Linear.of(head.linear) for head in heads]
        self._decoders = [
            Decoder(transitions_of(head, tagset), tagset.type_of, tagset.breaks)
            for head, tagset in zip(heads, vocabulary.tagsets, strict=True)
        ]
        self.forget()

    def forget(self) -> None:
        self.cache = WordCache(2, 4 * self._first.width)

    def tag(self, groups: Sequence[Sequence[Tagged]]) -> None:
        """As `GeneralPath.tag`. With a group each, one thread's Python runs beside another's C."""
        threads = torch.get_num_threads()
        at_once = min(threads, len(groups))
        work = partial(self._tag_group, threads=threads // at_once)
        for_each(groups[::-1], work, at_once)  # the smallest last, so that threads end together

    def _tag_group(self, group: Sequence[Tagged], threads: int) -> None:
        scores, offsets = self.scores([sentence.tokens for sentence in group], threads)
        answers = self.answers(scores, offsets, threads)
        if answers is None and len(group) > 1:  # so that the others' answers keep every bit
            for sentence in group:
                self._tag_group([sentence], threads)
        else:
            add_predictions(group, answers or self._in_logarithms(scores), self.vocabulary)

    def scores(self, sentences: list[list[str]], threads: int) -> tuple[Scores, np.ndarray]:
        """Each column's scores, and where each sentence starts."""
        offsets = np.array([0, *accumulate(map(len, sentences))], np.int64)
        tokens, project = [*chain.from_iterable(sentences)], partial(self._project, threads=threads)
        projected, rows = self.cache.look_up(tokens, project)
        hidden = self._first.recur(projected, rows, offsets, threads)
        for layer in self._others:
            projected, rows = layer.project(hidden, threads), np.arange(len(tokens))
            hidden = layer.recur(projected, rows, offsets, threads)
        return [output(hidden, threads)[0] for output in self._outputs], offsets

    def answers(
        self, scores: Scores, offsets: np.ndarray, threads: int
    ) -> list[Predictions] | None:
        """None if some scores lie hundreds apart, or are NaN."""
        answers = []
        for decode, its_scores in zip(self._decoders, scores, strict=True):
            best, found = decode(its_scores, offsets, threads)
            tags, lengths, of_tags, of_entities = best[0], best[1], found[0].tolist(), found[1]
            if math.isnan(sum(of_tags)):
                return None
            entities = []
            if len(starts := lengths.nonzero()[0]):
                columns = starts, starts + lengths[starts], of_entities[starts]
                entities = list(zip(*(column.tolist() for column in columns), strict=True))
            answers.append(Predictions(offsets.tolist(), tags.tolist(), of_tags, entities))
        return answers

    @torch.inference_mode()
    def _in_logarithms(self, scores: Scores) -> list[Predictions]:
        packing = Packing.from_lengths(torch.tensor([len(scores[0])], device="cpu"))
        columns = map(torch.from_numpy, scores), self._network.heads, self.vocabulary.tagsets
        return [
            predictions_for_column(own, head.decode(own, packing), packing, head, tagset)
            for own, head, tagset in zip(*columns, strict=True)
        ]

    def _project(self, words: list[str], table: np.ndarray, first: int, threads: int) -> None:
        numbers, features = self._spell(words)
        vectors = self._embed(numbers, len(words), features)
        if self._pretrained:
            given = [source.embed(source.rows(words)).numpy() for source in self.vocabulary.vectors]
            vectors = np.hstack([vectors, self._pretrained(np.hstack(given), threads)[0]])
        self._first.project.write(vectors, table, first, threads)
