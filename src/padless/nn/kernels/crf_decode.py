"""Best tags and entities with their probabilities, on crf_decode.c."""

import ctypes
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from padless.nn.kernels import library
from padless.nn.kernels.library import buffer_address, checked_address
from padless.nn.transitions import within_entity_transitions

LARGEST_MOVE = 60  # crf_decode.c keeps e to the power of a move's score in a float

Chain = library.struct("tags count", "moves weights links type_of breaks")
Job = library.struct(
    "sentences tags longest shares", "chain offsets scores room best probabilities"
)


class Decoder:
    """`transitions` is as in `crf.py`, or None if tags are independent and spell no entities.

    `type_of` and `breaks` are a `TagSet`'s. Threads may share a decoder.
    """

    def __init__(self, transitions: Tensor | None, type_of: np.ndarray, breaks: np.ndarray) -> None:
        self._tags, self._chain = len(type_of), None
        self._decode = library.function("decode", "pn")
        if transitions is None:
            return
        if not (transitions.isneginf() | (transitions.abs() <= LARGEST_MOVE)).all():
            raise ValueError("these transitions need logarithms")
        tags, links = self._tags, within_entity_transitions(transitions)
        moves = torch.stack([transitions, transitions.T]).detach().numpy()
        # With a spare link, since the address of none at all could be NULL.
        pairs = np.append([] if links is None else links, [0, 0]).astype(np.int64)
        weights, type_of = np.exp(moves), type_of.astype(np.int64)
        self._alive = moves, weights, pairs, type_of, breaks
        self._chain = Chain(
            tags,
            len(pairs) // 2 - 1,
            checked_address(moves, np.float32, 2, tags + 1, tags + 1),
            buffer_address(weights),
            None if links is None else buffer_address(pairs),
            buffer_address(type_of),
            checked_address(breaks, np.bool_, tags, tags),
        )

    def __call__(
        self, scores: np.ndarray, offsets: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of `[2, tokens]`. The first has each token's tag, and the length of the entity
        that it starts, or 0. The second has their probabilities, or NaN where `crf.py` is needed.

        Sentence `i` is the tokens `offsets[i]:offsets[i + 1]`, and has at least one.
        """
        tokens, sentences = int(offsets[-1]), len(offsets) - 1
        shares, longest, chain, room = min(threads, sentences), 0, None, None
        if self._chain is not None:
            longest = max(end - start for start, end in pairwise(offsets.tolist()))
            paths = np.empty((shares, 3 * longest + 2, self._tags))
            chain, room = ctypes.addressof(self._chain), buffer_address(paths)
        best, probabilities = np.zeros((2, tokens), np.int64), np.zeros((2, tokens), np.float32)
        job = Job(
            *(sentences, self._tags, longest, shares, chain),
            checked_address(offsets, np.int64, sentences + 1),
            checked_address(scores, np.float32, tokens, self._tags),
            *(room, buffer_address(best), buffer_address(probabilities)),
        )
        self._decode(ctypes.byref(job), threads)
        return best, probabilities
