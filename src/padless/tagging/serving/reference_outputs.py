"""A network's results on a few sample sentences, which the compiled predictor has to reproduce.

The compiled predictor never calls the network, so it would miss an edit to the network's classes.
These results show such an edit. They are saved with a model, so that loading needs no PyTorch.
"""

import json
import random
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.predictions import Predictions

OUTPUTS_DIFFER = "the compiled predictor gave different predictions on sample sentences"
EDGE_CASE_WORDS = [
    "",
    "Qzxv",
    "unheard-of",
    "3.14",
    "ÉTÉ",
    "東京",
    "@a_b",
    "http://example.org/" + "a" * 60,
]


@dataclass
class ReferenceOutputs:
    """Sample sentences, and what the PyTorch network computed for them."""

    sentences: list[list[str]]
    results: list[Any]  # as from `flat_results`
    code_checksum: str  # of the network's source files, as they were then

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "ReferenceOutputs":
        """Parse what `to_json` returned. Raise `ValueError` or `TypeError` if it is damaged."""
        outputs = cls(**json.loads(text))
        outputs.results = [np.array(result, np.float64).tolist() for result in outputs.results]
        # The C kernels need at least one sentence, and none that is empty.
        are_valid = (type(s) is list and {*map(type, s)} == {str} for s in outputs.sentences)
        if not (outputs.sentences and all(are_valid)):
            raise ValueError("each of its sample sentences must be a list of words")
        return outputs

    def are_reproduced_by(self, predictor: CompiledPredictor) -> bool:
        """Return True if the compiled predictor gives the same results."""
        logits, offsets = predictor.logits(self.sentences, threads=1)
        predictor.clear_cache()  # Drop the sample's words.
        all_logits = np.hstack(logits)
        column_ends = np.cumsum([column.shape[1] for column in logits[:-1]], dtype=int)
        noise = [part.copy() for part in np.hsplit(random_logits(*all_logits.shape), column_ends)]
        return self.has_results(flat_results(all_logits, predictor.decode(noise, offsets, 1)))

    def has_results(self, results: list[Any]) -> bool:
        """Return True if `results` equal these, apart from rounding."""
        return len(results) == len(self.results) and all(map(_are_close, results, self.results))


def sample_sentences(vocabulary: Vocabulary) -> list[list[str]]:
    """Return three sentences of known words and unusual ones."""
    words = list(vocabulary.words)
    known = words[:12] + words[:: len(words) // 12 + 1]  # the first few, and a few from throughout
    return [[*known, *EDGE_CASE_WORDS, *map(str.title, known)], EDGE_CASE_WORDS[1:4], ["."]]


def random_logits(tokens: int, tags: int) -> np.ndarray:
    """Return the logits `[tokens, tags]` on which the predictors' decoding is compared.

    Their scale grows from token to token, so that an edit shows even if it affects only uncertain
    predictions, or only confident ones. Saved models depend on these numbers, so they come from
    Python's `random`, whose sequence for a seed never changes.
    """
    generator = random.Random(0)
    noise = np.reshape([2 * generator.random() - 1 for _ in range(tokens * tags)], (tokens, tags))
    return (noise * np.geomspace(0.2, 40, tokens)[:, None]).astype(np.float32)


def flat_results(logits: np.ndarray, decoded_noise: list[Predictions]) -> list[Any]:
    """Return the sentences' logits, then the fields of each column's decoded `random_logits`."""
    fields = [field for predictions in decoded_noise for field in predictions]
    return [logits.astype(np.float64).round(6).tolist(), *fields]


def _are_close(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4, atol=1e-4)
