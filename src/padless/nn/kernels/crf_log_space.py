"""A sentence's tag and entity probabilities in log space, in NumPy.

This is slow, and only for the rare sentence whose logits differ by hundreds, so that the plain
probabilities of crf_decode.c underflow. `transitions` is laid out as in `crf.py`.
"""

import numpy as np


class LogPosterior:
    """Forward-backward over one sentence's logits `[tokens, tags]`."""

    def __init__(self, logits: np.ndarray, transitions: np.ndarray) -> None:
        self._logits = logits = logits.astype(np.float64)
        self._start, self._between = transitions[0, 1:], transitions[1:, 1:]
        self._end = transitions[1:, 0]
        # The log score of all paths up to each tag, with its logit, and of all paths after it.
        self._alpha, self._beta = np.empty_like(logits), np.empty_like(logits)
        self._alpha[0], self._beta[-1] = self._start + logits[0], self._end
        for t in range(1, len(logits)):
            self._alpha[t] = _step(self._alpha[t - 1], self._between) + logits[t]
            self._beta[-1 - t] = _step(self._beta[-t] + logits[-t], self._between.T)
        self._log_partition = np.logaddexp.reduce(self._alpha[-1] + self._end)

    def tag_probabilities(self, tags: np.ndarray) -> np.ndarray:
        """Return the marginal probability of each token's tag in `tags` `[tokens]`."""
        log_marginals = self._alpha + self._beta - self._log_partition
        return np.exp(log_marginals[np.arange(len(tags)), tags])

    def entity_probability(
        self, start: int, end: int, is_of_type: np.ndarray, breaks: np.ndarray
    ) -> float:
        """Return the probability that the tokens `start:end` are exactly one entity of a type.

        `is_of_type` `[tags]` marks the tags of that type. `breaks[a, b]` is True unless tag `b`
        continues tag `a`'s entity.
        """
        at_edge = np.where(breaks, self._between, -np.inf)
        inside = np.where(breaks, -np.inf, self._between)
        entering = _step(self._alpha[start - 1], at_edge) if start else self._start
        paths = np.where(is_of_type, entering + self._logits[start], -np.inf)
        for t in range(start + 1, end):
            paths = _step(paths, inside) + self._logits[t]
        leaving = self._end
        if end < len(self._logits):
            leaving = _step(self._logits[end] + self._beta[end], at_edge.T)
        return float(np.exp(np.logaddexp.reduce(paths + leaving) - self._log_partition))


def _step(paths: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the log of the summed scores into each next tag, given `transitions` `[from, to]`."""
    return np.logaddexp.reduce(paths[:, None] + transitions, axis=0)
