"""Decoding logits into the best tags and entities and their probabilities, with crf_decode.c."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from padless.nn.kernels import library
from padless.nn.kernels.library import buffer_address, checked_address, int64_bytes
from padless.nn.transition_links import within_entity_transitions

MAX_TRANSITION_SCORE = 60  # crf_decode.c needs exp(score) to fit in a float32.

# This mirrors the struct of the same name in crf_decode.c, which describes each field.
Crf = library.struct("tags num_links", "transitions exp_transitions links type_of breaks")


class Decoder:
    """Runs Viterbi and forward-backward in C, for one tag set. Threads may share a decoder.

    Args:
        transitions: `[tags + 1, tags + 1]`, laid out as in `crf.py`. With None, each token gets the
            argmax of its logits, and no entities are found.
        type_of: `[tags]`: the id of each tag's entity type, or -1 for a tag outside any entity.
        breaks: `[tags, tags]`: True at `[a, b]` unless tag `b` continues tag `a`'s entity.
    """

    def __init__(
        self, transitions: np.ndarray | None, type_of: np.ndarray, breaks: np.ndarray
    ) -> None:
        self._num_tags = len(type_of)
        self._crf: Any = None
        self._decode = library.typed_function("decode", "pnppnppn", returns=ctypes.c_int64)
        if transitions is None:
            return
        if not (np.isneginf(transitions) | (np.abs(transitions) <= MAX_TRANSITION_SCORE)).all():
            raise ValueError(
                f"the C decoder needs transition scores between -{MAX_TRANSITION_SCORE} and "
                f"{MAX_TRANSITION_SCORE}, since it doesn't work in log space"
            )
        tags = self._num_tags
        links = within_entity_transitions(transitions)
        by_direction = np.array([transitions, transitions.T], order="C")
        exp_transitions = np.exp(by_direction)
        # Append a dummy link, so that an empty list has an address too. To C, NULL means that the
        # transitions can't be described by links.
        flat_links = np.append([] if links is None else links, [0, 0]).astype(np.int64)
        type_of = type_of.astype(np.int64)
        # These references keep the arrays from being freed while C has their addresses.
        self._alive = by_direction, exp_transitions, flat_links, type_of, breaks
        crf = Crf(
            tags,
            len(flat_links) // 2 - 1,  # num_links, without the dummy
            checked_address(by_direction, np.float32, 2, tags + 1, tags + 1),
            buffer_address(exp_transitions),
            None if links is None else buffer_address(flat_links),
            buffer_address(type_of),
            checked_address(breaks, np.bool_, tags, tags),
        )
        self._crf = ctypes.byref(crf)

    def __call__(
        self, scores: np.ndarray, offsets: Sequence[int], threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Decode the logits `scores` `[tokens, tags]`, and return `best` and `probabilities`.

        Sentence `i` is the tokens `offsets[i]:offsets[i + 1]`, and must not be empty. Both results
        are `[2, tokens]`. `best[0]` has each token's tag, and `best[1]` the length of the entity
        that starts at the token, or 0. `probabilities` has the probability of each of these. A NaN
        in `probabilities[0]` means that the sentence has its best tags, but no entities, and that
        its probabilities must be computed in log space.
        """
        tokens, sentences = offsets[-1], len(offsets) - 1
        best, probabilities = np.zeros((2, tokens), np.int64), np.zeros((2, tokens), np.float32)
        has_run = self._decode(
            self._crf,
            self._num_tags,
            checked_address(scores, np.float32, tokens, self._num_tags),
            int64_bytes(offsets, sentences + 1),
            sentences,
            buffer_address(best),
            buffer_address(probabilities),
            threads,
        )
        if not has_run:
            raise MemoryError
        return best, probabilities
