"""A run's report.html: how it learned, and where its best model goes wrong."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from padless import atomic
from padless.data.corpus import Corpus
from padless.data.sampler import padding_shares
from padless.evaluation import Evaluation
from padless.pages import render
from padless.tagger import Tagger

MATRIX_TAGS, MISTAKES, CONTEXT = 30, 20, 8
LENGTH_BINS = (0, 5, 10, 20, 40, 80, np.inf)


def write_run_page(
    path: Path,
    tagger: Tagger,
    corpora: Mapping[str, Corpus],
    epochs: list[dict[str, float]],
    metrics: dict[str, float],
) -> None:
    split = "test" if "test" in corpora else "val"
    evaluation = Evaluation.of_model(corpora[split], tagger)
    losses = {n: e["loss_sum"] / e["tokens"] for n, e in enumerate(epochs, 1) if e["tokens"]}
    scores = {n: e["val/score"] for n, e in enumerate(epochs, 1) if "val/score" in e}
    measure = "F1" if evaluation.gold.tagset.has_entities else "accuracy"
    page = render(
        "run.html",
        name=path.parent.name,
        split=split,
        metrics=metrics,
        scores=evaluation.scores(),
        losses=losses,
        validation={epoch: 100 * score for epoch, score in scores.items()},
        measure=measure,
        matrix=_matrix(evaluation),
        by_length=list(_by_length(evaluation)),
        padding=padding_shares(corpora["train"].lengths),
        mistakes=list(_confident_mistakes(evaluation)),
    )
    atomic.write_text(path, page)


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    counts = evaluation.metric.confusion.numpy()
    use = counts.sum(0) + counts.sum(1)
    shown = [tag for tag in np.argsort(-use, kind="stable")[:MATRIX_TAGS] if use[tag]]
    return {
        "names": [evaluation.names[tag] for tag in shown],
        "counts": counts[np.ix_(shown, shown)].tolist(),
        "totals": counts.sum(1)[shown].tolist(),
        "left_out": np.count_nonzero(use) - len(shown),
    }


def _by_length(evaluation: Evaluation) -> Iterator[tuple[str, int, float]]:
    lengths = evaluation.corpus.lengths.repeat(evaluation.corpus.lengths)  # for each token
    for low, high in pairwise(LENGTH_BINS):
        right = evaluation.right[(low < lengths) & (lengths <= high)]
        if len(right):
            yield (
                f"{low + 1} to {high}" if high < np.inf else f"over {low}",
                len(right),
                right.mean(),
            )


def _confident_mistakes(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    corpus, confidence = evaluation.corpus, evaluation.confidence
    assert confidence is not None
    wrong = np.flatnonzero(~evaluation.right)
    for token in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]:
        sentence = int(corpus.offsets.searchsorted(token, side="right")) - 1
        words, at = corpus[sentence].tokens, token - corpus.offsets[sentence]
        before, after = words[:at], words[at + 1 :]
        yield {
            "before": ["…"] * (len(before) > CONTEXT) + before[-CONTEXT:],
            "word": words[at],
            "after": after[:CONTEXT] + ["…"] * (len(after) > CONTEXT),
            "gold": evaluation.names[evaluation.gold.tags[token]],
            "predicted": evaluation.names[evaluation.predicted.tags[token]],
            "confidence": confidence[token],
        }
