"""What the tagger adds to report.html: its padding, and where its best model goes wrong."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from padless.data.sampler import batch_boundaries, padding_shares
from padless.datamodule import TaggingData
from padless.module import TaggingModule
from padless.shell.progress import Progress
from padless.shell.reports.page import Curve, downsample, logged_curves
from padless.strategies import Pack
from padless.tagging.corpus.encoding import EncodedSplit
from padless.tagging.formats.tagged import Tagged
from padless.tagging.run.report_mistakes import confident_mistakes, entity_mistakes
from padless.tagging.saved.score_names import is_custom_metric, parse_score_name, shown_scores
from padless.tagging.scoring.evaluation import Evaluation
from padless.tagging.serving.predictions import tagged_sentences
from padless.tagging.serving.torch_predictor import TorchPredictor
from padless.tagging.tagger import Tagger

MATRIX_TAGS = 30
LENGTH_BINS = (0, 5, 10, 20, 40, 80, np.inf)


def page_contents(
    module: TaggingModule, data: TaggingData, progress: Progress, metrics: dict[str, float]
) -> dict[str, Any]:
    split, columns = "test" if "test" in data.splits else "val", {}
    if scored := data.splits.get(split):
        columns = Evaluation.of_answers(scored.corpus, _answers(module, scored), module.vocabulary)
    epochs = dict(enumerate(progress.logged(), 1))
    each = [f"val/{column}/loss" for column in columns if column] or ["val/loss"]
    validated = {n: epoch for n, epoch in epochs.items() if epoch.keys() >= {*each}}
    losses = {  # the sum over the columns, as in training
        "validation": {n: sum(epoch[key] for key in each) for n, epoch in validated.items()},
        "training": {n: e["train/loss"] for n, e in epochs.items() if "train/loss" in e},
    }
    scores = {n: 100 * e["val/score"] for n, e in epochs.items() if "val/score" in e}
    first = next(iter(module.vocabulary.columns), "")
    measure = f"{first} {'F1' if module.vocabulary.tags.has_entities else 'accuracy'}".strip()
    added = [
        {key: epoch[key] for key in epoch if is_custom_metric(key)} for epoch in epochs.values()
    ]
    return {
        "headline": _headline(metrics),
        "curves": [
            Curve(
                "Training loss per token, by step",
                "step",
                {"training": downsample(progress.steps)},
                "%.3f",
            ),
            Curve("Loss per token, by epoch", "epoch", losses, "%.3f"),
            Curve(f"Validation {measure}, %", "epoch", {"validation": scores}, "%.1f"),
            *logged_curves({}, added)[1:],
        ],
        "split": split,
        "metrics": metrics,
        "padding": padding_shares(data.splits["train"].corpus.lengths),
        "columns": {column: _column(evaluation) for column, evaluation in columns.items()},
    }


def _headline(metrics: dict[str, float]) -> dict[str, str]:
    rates = [key for key in shown_scores(metrics) if parse_score_name(key)[2] in ("accuracy", "f1")]
    rates.sort(key=lambda key: parse_score_name(key)[2])
    return {
        **{key.replace("/", " ").replace("f1", "F1"): f"{metrics[key]:.2%}" for key in rates},
        **{
            key.replace("/", " "): f"{metrics[key]:.4g}" for key in metrics if is_custom_metric(key)
        },
        "real tokens a second": f"{metrics['train/tokens_per_second']:,.0f}",
        "training time": f"{metrics['train/seconds']:.0f} s",
    }


def _answers(module: TaggingModule, split: EncodedSplit) -> Iterator[Tagged]:
    """Those of a `Tagger`, but a frozen transformer doesn't read the split again."""
    network = module.network.cpu().float().eval()
    if not (split.token_data and split.token_data.context):
        yield from Tagger(module.blueprint, network).stream(split.corpus)
        return
    collate = split.collate(Pack())
    for start, end in pairwise(batch_boundaries(split.corpus.lengths, TorchPredictor.batch_tokens)):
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


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    counts = evaluation.confusion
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
