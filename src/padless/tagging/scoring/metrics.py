"""Accuracy, and precision, recall and F1 over entities as conlleval counts them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from padless.nn.ragged import to_offsets
from padless.tagging.corpus.schemes import TagSet


class TagScores(Metric):
    """Keeps whole counts only, so the result doesn't depend on batches or devices.

    In each table, the last column is for anything that the tag set has no name for.
    """

    full_state_update = False
    tags: Tensor  # [right, predicted, gold] x [tags + 1]
    entities: Tensor  # [right, predicted, gold] x [types + 1]

    def __init__(self, tagset: TagSet) -> None:
        super().__init__()
        self.tagset = tagset
        self.add_state("tags", torch.zeros(3, len(tagset) + 1).long(), "sum")
        self.add_state("entities", torch.zeros(3, len(tagset.types) + 1).long(), "sum")

    def update(
        self,
        predicted: Tensor,
        gold: Tensor,
        lengths: Tensor,
        written: Tensor | None = None,  # the gold tags before any repair, for the accuracy
        extended: TagSet | None = None,  # the tag set, with any further tags that `gold` has
    ) -> None:
        written = (gold if written is None else written).clamp(max=len(self.tagset))
        for row, tags in enumerate([predicted[predicted == written], predicted, written]):
            self.tags[row].index_add_(0, tags, torch.ones_like(tags))
        if self.tagset.has_entities:
            counts = count_entities(extended or self.tagset, predicted, gold, lengths)
            if extended:
                self.entities[:, -1] += counts.sum(1).to(self.device)
            else:
                self.entities[:, :-1] += counts.to(self.device)

    def compute(self) -> dict[str, Any]:
        """Plain numbers. `per_tag` always, and `per_type` with the overall three for entities."""
        scores: dict[str, Any] = {
            "accuracy": precision_recall_f1(*self.tags.sum(1).tolist())["recall"]
        }
        if self.tagset.has_entities:
            overall = precision_recall_f1(*self.entities.sum(1).tolist())
            scores |= {name: overall[name] for name in ("precision", "recall", "f1")}
            scores["per_type"] = _each(self.tagset.types, self.entities)
        return scores | {"per_tag": _each(list(self.tagset.names), self.tags)}


def count_entities(tagset: TagSet, predicted: Tensor, gold: Tensor, lengths: Tensor) -> Tensor:
    """`[3, types]`: how many entities of each type are right, predicted and gold."""
    offsets = to_offsets(lengths).numpy()
    found = tagset.spans(predicted.cpu().numpy(), offsets)
    wanted = tagset.spans(gold.cpu().numpy(), offsets)
    _, i, j = np.intersect1d(found.starts, wanted.starts, return_indices=True)
    right = found.types[i][(found.ends[i] == wanted.ends[j]) & (found.types[i] == wanted.types[j])]
    kinds = right, found.types, wanted.types
    return torch.from_numpy(np.stack([np.bincount(k, minlength=len(tagset.types)) for k in kinds]))


def _each(names: list[str], counts: Tensor) -> dict[str, dict[str, float]]:
    rows = sorted(zip(names, counts.T[:-1].tolist(), strict=True))
    return {name: precision_recall_f1(*row) for name, row in rows if any(row)}


def precision_recall_f1(right: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": right / max(predicted, 1),
        "recall": right / max(gold, 1),
        "f1": 2 * right / max(predicted + gold, 1),
        "support": gold,
    }
