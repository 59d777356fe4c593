"""A model's mistakes as the report shows them, each among the words around it."""

from itertools import groupby
from typing import Any

import numpy as np

from padless.tagging.corpus.corpus import Corpus
from padless.tagging.scoring.evaluation import Evaluation
from padless.tagging.scoring.mistakes import KINDS, Mention, Mistake

WRONG_TAGS, OF_EACH_KIND, CONTEXT = 20, 1000, 8

Row = dict[str, Any]


def confident_mistakes(evaluation: Evaluation) -> list[Row]:
    corpus, confidence = evaluation.corpus, evaluation.confidence
    assert confidence is not None

    def row(token: int) -> Row:
        before, after = _context(corpus, token, token + 1)
        return {
            "before": before,
            "word": corpus.words[corpus.tokens[token]],
            "after": after,
            "gold": evaluation.names[evaluation.gold[token]],
            "predicted": evaluation.names[evaluation.predicted[token]],
            "confidence": confidence[token],
        }

    wrong = np.flatnonzero(~evaluation.right)
    return list(map(row, wrong[np.argsort(-confidence[wrong], kind="stable")[:WRONG_TAGS]]))


def entity_mistakes(evaluation: Evaluation) -> dict[str, list[Row]]:
    """A mistake's probability is that of its least sure tag."""
    corpus, confidence = evaluation.corpus, evaluation.confidence
    assert confidence is not None
    rated = [(confidence[m.start : m.end].min(), m) for m in evaluation.mistakes]
    rows: dict[str, list[Row]] = {kind: [] for kind in KINDS}
    for sureness, mistake in sorted(rated, key=lambda pair: -pair[0]):
        if len(rows[mistake.kind]) < OF_EACH_KIND:
            rows[mistake.kind].append(_marked(corpus, mistake) | {"confidence": sureness})
    return rows


def _marked(corpus: Corpus, mistake: Mistake) -> Row:
    def owners(token: int) -> list[Mention | None]:
        sides = mistake.gold, mistake.predicted
        return [next((m for m in side if m.start <= token < m.end), None) for side in sides]

    def named(side: list[Mention]) -> list[tuple[str, str]]:
        return [(m.text or " ".join(_words(corpus, m.start, m.end)), m.type) for m in side]

    before, after = _context(corpus, mistake.start, mistake.end)
    runs = [
        (" ".join(corpus.words[corpus.tokens[token]] for token in tokens), *key)
        for key, tokens in groupby(range(mistake.start, mistake.end), owners)
    ]
    return {
        "runs": [(" ".join(before), None, None), *runs, (" ".join(after), None, None)],
        "gold": named(mistake.gold),
        "predicted": named(mistake.predicted),
    }


def _context(corpus: Corpus, start: int, end: int) -> tuple[list[str], list[str]]:
    """The sentence's words before and after these tokens."""
    first = corpus.offsets[corpus.offsets.searchsorted(start, "right") - 1]
    last = corpus.offsets[corpus.offsets.searchsorted(end)]
    before = _words(corpus, max(first, start - CONTEXT), start)
    after = _words(corpus, end, min(last, end + CONTEXT))
    return ["…"] * int(start - first > CONTEXT) + before, after + ["…"] * int(last - end > CONTEXT)


def _words(corpus: Corpus, start: int, end: int) -> list[str]:
    return [corpus.words[token] for token in corpus.tokens[start:end]]
