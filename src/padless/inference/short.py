"""The short path: `Network.forward` and the head's answer, for the built-in parts on a CPU.

All that follows from a word's spelling, up to the first LSTM's gates, is worked out once and
cached. The rest is a few calls into C. There is no corpus, no batch and no plan.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import torch

from padless.data.vocabulary import Vocabulary
from padless.inference.answers import Answers, answers_of, transitions_of
from padless.inference.cache import WordCache
from padless.inference.general import Tokens
from padless.nn.kernels import frozen
from padless.nn.kernels.chain import Decoder
from padless.nn.packing import Packing


class ShortPath:
    """For a network that `choice.py` has found to suit it. It reads the weights once."""

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.vocabulary, self._head = vocabulary, network.head
        embedder, tagset = network.embedder, vocabulary.tags
        self._embed = frozen.Embeddings(embedder.words, embedder.characters, embedder.features)
        self._pretrained = embedder.pretrained and frozen.Linear.of(embedder.pretrained)
        self._first, *self._others = map(frozen.BiLSTM, network.encoder.layers)
        self._output = frozen.Linear.of(network.head.linear)
        self._decode = Decoder(transitions_of(network.head, tagset), tagset.type_of, tagset.breaks)
        self.forget()

    def forget(self) -> None:
        self.cache = WordCache(2, 4 * self._first.width)

    def answers(self, sentences: Sequence[Tokens], bounds: list[int]) -> Iterator[Answers]:
        """As `GeneralPath.answers`."""
        for start, end in pairwise(bounds):
            yield self.answers_of(*self.scores(sentences[start:end]))

    def scores(self, sentences: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray]:
        """`[tokens, tags]`, and where each sentence starts."""
        offsets = np.array([0, *accumulate(map(len, sentences))], np.int64)
        projected, rows = self.cache.look_up([*chain.from_iterable(sentences)], self._project)
        hidden = self._first.recur(projected, rows, offsets)
        for layer in self._others:
            hidden = layer.recur(layer.project(hidden), np.arange(len(hidden)), offsets)
        return self._output(hidden)[0], offsets

    def answers_of(self, scores: np.ndarray, offsets: np.ndarray) -> Answers:
        best, found = self._decode(scores, offsets)
        probabilities, entities = found[0].tolist(), []
        if math.isnan(sum(probabilities)):
            return self._in_logarithms(scores, offsets)
        if len(starts := best[1].nonzero()[0]):
            columns = starts, starts + best[1][starts], found[1][starts]
            entities = list(zip(*(column.tolist() for column in columns), strict=True))
        return Answers(offsets.tolist(), best[0].tolist(), probabilities, entities)

    @torch.inference_mode()
    def _in_logarithms(self, scores: np.ndarray, offsets: np.ndarray) -> Answers:
        """For scores that lie hundreds apart."""
        packing = Packing.from_lengths(torch.from_numpy(np.diff(offsets)))
        return answers_of(torch.from_numpy(scores), packing, self._head, self.vocabulary.tags)

    def _project(self, words: list[str], table: np.ndarray, first: int) -> None:
        vocabulary, numbers = self.vocabulary, []
        for word in words:
            own = vocabulary.word_number(word)
            characters = vocabulary.character_numbers(word)
            features = vocabulary.feature_numbers(word)
            numbers += [own, len(characters), len(features), *characters, *features]
        vectors = self._embed(numbers, len(words))
        if self._pretrained:
            given = [source.embed(source.rows(words)).numpy() for source in vocabulary.vectors]
            vectors = np.hstack([vectors, self._pretrained(np.hstack(given))[0]])
        self._first.project.write(vectors, table, first)
