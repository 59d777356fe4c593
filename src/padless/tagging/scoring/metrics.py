"""Accuracy, and precision, recall and F1 over entities as conlleval counts them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from padless.nn.ragged import to_offsets
from padless.tagging.corpus.schemes import TagSet


class TagScores(Metric):
    """Keeps whole counts only, so the result doesn't depend on batches or devices."""

    full_state_update = False
    confusion: Tensor  # [gold tag, predicted tag]
    entities: Tensor  # [right, predicted, gold] x [types]

    def __init__(self, tagset: TagSet) -> None:
        super().__init__()
        self.tagset = tagset
        self.add_state("confusion", torch.zeros(len(tagset), len(tagset)).long(), "sum")
        self.add_state("entities", torch.zeros(3, len(tagset.types)).long(), "sum")

    def update(self, predicted: Tensor, gold: Tensor, lengths: Tensor) -> None:
        self.confusion.index_put_((gold, predicted), torch.ones_like(gold), accumulate=True)
        if self.tagset.has_entities:
            self.entities += count_entities(self.tagset, predicted, gold, lengths).to(self.device)

    def compute(self) -> dict[str, Any]:
        """Plain numbers. `per_tag` always, and `per_type` with the overall three for entities."""
        confusion = self.confusion.cpu()
        tags = torch.stack([confusion.diagonal(), confusion.sum(0), confusion.sum(1)])
        scores: dict[str, Any] = {"accuracy": rates(*tags.sum(1).tolist())["recall"]}
        if self.tagset.has_entities:
            overall = rates(*self.entities.sum(1).tolist())
            scores |= {name: overall[name] for name in ("precision", "recall", "f1")}
            scores["per_type"] = _each(self.tagset.types, self.entities)
        return scores | {"per_tag": _each(list(self.tagset.names), tags)}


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
    rows = sorted(zip(names, counts.T.tolist(), strict=True))
    return {name: rates(*row) for name, row in rows if any(row)}


def rates(right: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": right / max(predicted, 1),
        "recall": right / max(gold, 1),
        "f1": 2 * right / max(predicted + gold, 1),
        "support": gold,
    }
