"""Token accuracy, and entity precision, recall and F1 as the CoNLL script conlleval counts them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from padless.nn.ragged import to_offsets
from padless.tagging.corpus.schemes import TagSet

GOLD_ROW = 2  # The three rows of a table of counts are: correct, predicted and gold.


class TagMetrics(Metric):
    """A torchmetrics metric for token accuracy, and for precision, recall and F1 of entities.

    Its state is integer counts, so the result doesn't depend on the batching or on the number of
    devices. The last column of each table is for counts that belong to no known tag or type.
    """

    full_state_update = False
    tags: Tensor  # [3, tags + 1]: the counts of correct, predicted and gold tags
    entities: Tensor  # [3, types + 1]: the counts of correct, predicted and gold entities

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
        unrepaired: Tensor | None = None,
        extended: TagSet | None = None,
    ) -> None:
        """Add the counts of a batch.

        Args:
            predicted: `[tokens]`: the predicted tag ids.
            gold: `[tokens]`: the gold tag ids.
            lengths: `[sentences]`: the number of tokens in each sentence.
            unrepaired: `[tokens]`: the gold tag ids before any repair, which accuracy counts.
            extended: The tag set, extended with any unseen tags that `gold` has. If it is given,
                entities are counted in total only, and not by type.
        """
        unrepaired = (gold if unrepaired is None else unrepaired).clamp(max=len(self.tagset))
        for row, tags in enumerate([predicted[predicted == unrepaired], predicted, unrepaired]):
            self.tags[row].index_add_(0, tags, torch.ones_like(tags))
        if self.tagset.has_entities:
            counts = count_entities(extended or self.tagset, predicted, gold, lengths)
            if extended:
                self.entities[:, -1] += counts.sum(1).to(self.device)
            else:
                self.entities[:, :-1] += counts.to(self.device)

    def compute(self) -> dict[str, Any]:
        """Return `accuracy` and `per_tag`, and for entities precision, recall, f1 and per_type."""
        # Over all tags, recall is the fraction of tokens that are correct, which is the accuracy.
        accuracy = precision_recall_f1(*self.tags.sum(1).tolist())["recall"]
        scores: dict[str, Any] = {"accuracy": accuracy}
        if self.tagset.has_entities:
            overall = precision_recall_f1(*self.entities.sum(1).tolist())
            scores |= {name: overall[name] for name in ("precision", "recall", "f1")}
            scores["per_type"] = _scores_by_name(self.tagset.types, self.entities)
        return scores | {"per_tag": _scores_by_name(list(self.tagset.names), self.tags)}


def count_entities(tagset: TagSet, predicted: Tensor, gold: Tensor, lengths: Tensor) -> Tensor:
    """Return `[3, types]`: the number of correct, predicted and gold entities of each type.

    A predicted entity is correct if a gold entity has the same start, end and type.
    """
    offsets = to_offsets(lengths).numpy()
    predicted_spans = tagset.spans(predicted.cpu().numpy(), offsets)
    gold_spans = tagset.spans(gold.cpu().numpy(), offsets)
    # Predicted entity `i[k]` and gold entity `j[k]` start at the same token.
    _, i, j = np.intersect1d(predicted_spans.starts, gold_spans.starts, return_indices=True)
    same_end = predicted_spans.ends[i] == gold_spans.ends[j]
    same_type = predicted_spans.types[i] == gold_spans.types[j]
    correct_types = predicted_spans.types[i][same_end & same_type]
    rows = [
        np.bincount(type_ids, minlength=len(tagset.types))
        for type_ids in (correct_types, predicted_spans.types, gold_spans.types)
    ]
    return torch.from_numpy(np.stack(rows))


def _scores_by_name(names: list[str], counts: Tensor) -> dict[str, dict[str, float]]:
    """Return the scores of each tag or type that occurs, from a `[3, names + 1]` table."""
    rows = sorted(zip(names, counts.T[:-1].tolist(), strict=True))
    return {name: precision_recall_f1(*row) for name, row in rows if any(row)}


def precision_recall_f1(correct: int, predicted: int, gold: int) -> dict[str, float]:
    """Compute the scores from three counts. A score with a zero denominator is 0."""
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "support": gold,
    }
