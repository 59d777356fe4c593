"""A run's report.html: how it learned, and where its best model goes wrong."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from padless.data.sampler import cut, padding_shares
from padless.datamodule import TaggingData
from padless.errors import PadlessError
from padless.module import TaggingModule
from padless.shell.progress import Progress
from padless.shell.reports.templates import render
from padless.strategies import Pack
from padless.system import atomic
from padless.system.notices import log
from padless.tagging.corpus.encoding import Encoded
from padless.tagging.formats.tagged import Tagged
from padless.tagging.run.mistakes import confident_mistakes, entity_mistakes
from padless.tagging.saved.score_names import is_added, parts_of, shown_scores
from padless.tagging.scoring.evaluation import Evaluation
from padless.tagging.serving.answers import tagged_sentences
from padless.tagging.serving.general import GeneralPath
from padless.tagging.tagger import Tagger

MATRIX_TAGS, POINTS = 30, 200
LENGTH_BINS = (0, 5, 10, 20, 40, 80, np.inf)


def write_run_page(
    path: Path,
    module: TaggingModule,
    data: TaggingData,
    progress: Progress,
    metrics: dict[str, float],
) -> None:
    """The results are saved by now, so a lack of memory or disk here doesn't fail the run."""
    try:
        atomic.write_text(path, _page(path.parent.name, module, data, progress, metrics))
    except (PadlessError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate" not in str(error):
            raise  # not PyTorch running out of memory, so a bug
        cause = error if isinstance(error, PadlessError) else "it needs too much memory"
        log.warning("the model and its scores are saved, but there is no %s: %s", path.name, cause)


def _page(
    name: str, module: TaggingModule, data: TaggingData, progress: Progress, metrics: dict
) -> str:
    split = "test" if "test" in data.splits else "val"
    scored = data.splits[split]
    columns = Evaluation.of_answers(scored.corpus, _answers(module, scored), module.vocabulary)
    epochs = dict(enumerate(progress.epochs, 1))
    each = [f"val/{column}/loss" for column in columns if column] or ["val/loss"]
    validated = {n: epoch for n, epoch in epochs.items() if epoch.keys() >= {*each}}
    losses = {  # the sum over the columns, as in training
        "validation": {n: sum(epoch[key] for key in each) for n, epoch in validated.items()},
        "training": {n: e["loss_sum"] / e["tokens"] for n, e in epochs.items() if e["tokens"]},
    }
    scores = {n: e["val/score"] for n, e in epochs.items() if "val/score" in e}
    first = next(iter(columns))
    headline = [key for key in shown_scores(metrics) if parts_of(key)[2] in ("accuracy", "f1")]
    return render(
        "page.html",
        name=name,
        split=split,
        metrics=metrics,
        headline=sorted(headline, key=lambda key: parts_of(key)[2]),
        added={key: value for key, value in metrics.items() if is_added(key)},
        steps=_thinned(progress.steps),
        losses=losses,
        validation={epoch: 100 * score for epoch, score in scores.items()},
        measure=f"{first} {'F1' if columns[first].tagset.has_entities else 'accuracy'}".strip(),
        padding=padding_shares(data.splits["train"].corpus.lengths),
        columns={column: _column(evaluation) for column, evaluation in columns.items()},
    )


def _answers(module: TaggingModule, split: Encoded) -> Iterator[Tagged]:
    """Those of a `Tagger`, but a frozen transformer doesn't read the split again."""
    network = module.network.cpu().float().eval()
    if not (split.extras and split.extras.context):
        yield from Tagger(module.blueprint, network).stream(split.corpus)
        return
    collate = split.collate(Pack())
    for start, end in pairwise(cut(split.corpus.lengths, GeneralPath.batch_tokens)):
        batch = collate(range(start, end))
        with torch.inference_mode():
            sentences = tagged_sentences(batch, network(batch), network, module.vocabulary)
        yield from sentences


def _column(evaluation: Evaluation) -> dict[str, Any]:
    has_entities = evaluation.tagset.has_entities
    return {
        "scores": evaluation.scores(),
        "matrix": _matrix(evaluation),
        "by_length": list(_by_length(evaluation)),
        "mistakes": [] if has_entities else confident_mistakes(evaluation),
        "entity_mistakes": entity_mistakes(evaluation) if has_entities else {},
    }


def _thinned(points: dict[int, float]) -> dict[int, float]:
    """A long run's neighbouring points are averaged, so that the page stays small."""
    parts = np.array_split(np.array([*points.items()]), min(len(points), POINTS)) if points else []
    return {int(part[-1, 0]): float(part[:, 1].mean()) for part in parts}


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
