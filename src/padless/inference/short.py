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

from padless.data.vocabulary import Vocabulary
from padless.formats.tagged import Tagged
from padless.inference.answers import Answers, answers_of, fill_in, transitions_of
from padless.inference.cache import WordCache
from padless.inference.spelling import Speller
from padless.nn.kernels import frozen
from padless.nn.kernels.chain import Decoder
from padless.nn.packing import Packing
from padless.system.threads import for_each


class ShortPath:
    """For a network that `choice.py` has found to suit it. It reads the weights once."""

    name, batch_tokens = "short path", 4_096

    def __init__(self, network: Any, vocabulary: Vocabulary) -> None:
        self.vocabulary, self._head = vocabulary, network.head
        embedder, tagset = network.embedder, vocabulary.tags
        self._spell = Speller(vocabulary)
        self._embed = frozen.Embeddings(embedder.words, embedder.characters, embedder.features)
        self._pretrained = embedder.pretrained and frozen.Linear.of(embedder.pretrained)
        self._first, *self._others = map(frozen.BiLSTM, network.encoder.layers)
        self._output = frozen.Linear.of(network.head.linear)
        self._decode = Decoder(transitions_of(network.head, tagset), tagset.type_of, tagset.breaks)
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
        fill_in(group, self.answers(scores, offsets, threads), self.vocabulary.tags)

    def scores(self, sentences: list[list[str]], threads: int) -> tuple[np.ndarray, np.ndarray]:
        """`[tokens, tags]`, and where each sentence starts."""
        offsets = np.array([0, *accumulate(map(len, sentences))], np.int64)
        tokens, project = [*chain.from_iterable(sentences)], partial(self._project, threads=threads)
        projected, rows = self.cache.look_up(tokens, project)
        hidden = self._first.recur(projected, rows, offsets, threads)
        for layer in self._others:
            projected, rows = layer.project(hidden, threads), np.arange(len(tokens))
            hidden = layer.recur(projected, rows, offsets, threads)
        return self._output(hidden, threads)[0], offsets

    def answers(self, scores: np.ndarray, offsets: np.ndarray, threads: int) -> Answers:
        best, found = self._decode(scores, offsets, threads)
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

    def _project(self, words: list[str], table: np.ndarray, first: int, threads: int) -> None:
        numbers, features = self._spell(words)
        vectors = self._embed(numbers, len(words), features)
        if self._pretrained:
            given = [source.embed(source.rows(words)).numpy() for source in self.vocabulary.vectors]
            vectors = np.hstack([vectors, self._pretrained(np.hstack(given), threads)[0]])
        self._first.project.write(vectors, table, first, threads)
