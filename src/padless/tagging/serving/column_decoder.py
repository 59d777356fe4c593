"""Decoding one tag column's logits for the compiled predictor, without PyTorch."""

import math
from itertools import pairwise

import numpy as np

from padless.nn.kernels.crf_decode import Decoder
from padless.nn.kernels.crf_log_space import LogPosterior
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.serving.predictions import Predictions, refuse_nan_probabilities


class ColumnDecoder:
    """Finds the best tags and entities, and their probabilities. Threads may share a decoder.

    Args:
        tagset: The column's tags.
        transitions: What the head's `transitions` method returns, as an array.
    """

    def __init__(self, tagset: TagSet, transitions: np.ndarray | None) -> None:
        if transitions is None and tagset.has_entities:
            # An entity's probability is computed by forward-backward, which needs transitions.
            transitions = np.zeros((len(tagset) + 1, len(tagset) + 1), np.float32)
        self._tagset = tagset
        self._transitions = transitions
        self._decode_in_c = Decoder(transitions, tagset.type_of, tagset.breaks)

    def __call__(self, logits: np.ndarray, offsets: list[int], threads: int) -> Predictions:
        """Decode `logits` `[tokens, tags]`. Sentence `i` starts at the token `offsets[i]`."""
        best, probabilities = self._decode_in_c(logits, offsets, threads)
        tag_probabilities = probabilities[0].tolist()
        if math.isnan(sum(tag_probabilities)):
            for start, end in pairwise(offsets):
                part = slice(start, end)
                if np.isnan(probabilities[0, part]).any():
                    self._redo_in_log_space(logits[part], best[:, part], probabilities[:, part])
            tag_probabilities = probabilities[0].tolist()
            refuse_nan_probabilities(tag_probabilities)
        entities = []
        if self._tagset.has_entities and len(starts := best[1].nonzero()[0]):
            fields = starts, starts + best[1][starts], probabilities[1][starts]
            entities = list(zip(*(field.tolist() for field in fields), strict=True))
        return Predictions(offsets, best[0].tolist(), tag_probabilities, entities)

    @np.errstate(all="ignore")  # The caller reports a NaN.
    def _redo_in_log_space(
        self, logits: np.ndarray, best: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """Complete `Decoder`'s two results in place, for a sentence on which it underflowed."""
        if self._transitions is None:
            return  # A softmax can't underflow, so the logits themselves are NaN or infinite.
        tagset, tags = self._tagset, best[0]
        posterior = LogPosterior(logits, self._transitions)
        probabilities[0] = posterior.tag_probabilities(tags)
        for start, end, type_id in zip(*tagset.spans(tags, np.array([0, len(tags)])), strict=True):
            best[1, start] = end - start
            probabilities[1, start] = posterior.entity_probability(
                start, end, tagset.type_of == type_id, tagset.breaks
            )
