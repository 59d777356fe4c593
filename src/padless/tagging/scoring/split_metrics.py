"""The scores of one split, added up batch by batch and over all ranks."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric, MetricCollection

from padless.batch import Batch
from padless.errors import ConfigError
from padless.system.blame import blaming
from padless.system.targets import build
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.saved.score_names import BUILT_IN
from padless.tagging.scoring.metrics import count_entities, rates


class Tally(nn.Module):
    """The built-in scores of each tag column, and for the first, those of the `metrics` config."""

    built_in: Any

    def __init__(self, vocabulary: Vocabulary, metrics: Mapping[str, Any]) -> None:
        super().__init__()
        tagset, self.names = vocabulary.tags, list(vocabulary.columns)
        self.unseen = len(tagset)  # the one class of all the gold tags that training never saw
        self.built_in = nn.ModuleList(map(Overall, vocabulary.tagsets))
        offered = {"num_classes": self.unseen + 1, "tag_names": tagset.names}
        added = {name: build(f"metrics.{name}", node, offered) for name, node in metrics.items()}
        for name, metric in added.items():
            if not isinstance(metric, Metric):
                raise ConfigError(f"metrics.{name} must be a torchmetrics Metric")
            if name in BUILT_IN or "." in name or hasattr(MetricCollection, name):
                raise ConfigError(f"metrics.{name} needs another name")
        self.added = MetricCollection(added, compute_groups=False)

    def update(
        self, batch: Batch, predicted: Tensor, loss: Tensor, loss_tokens: int, column: int = 0
    ) -> None:
        self.built_in[column].update(batch, predicted, loss, loss_tokens)
        if column:
            return
        # A metric is handed those of these three that its `update` names.
        target = batch.written_tags.clamp(max=self.unseen)
        with blaming("metrics, given the predicted and the gold tag numbers"):
            self.added.update(preds=predicted, target=target, batch=batch)

    def compute(self) -> dict[str, float]:
        """Every rank must call this."""
        with warnings.catch_warnings():  # a rank may have had no sentence
            warnings.filterwarnings("ignore", ".*called before the ``update``")
            columns, added = [each.compute() for each in self.built_in], self.added.compute()
        scores = dict(columns[0])
        for name, its_scores in zip(self.names, columns, strict=False):  # a lone one has no name
            scores |= {f"{name}/{key}": value for key, value in its_scores.items()}
        for name, value in added.items():
            if name in BUILT_IN or torch.as_tensor(value).numel() != 1:
                raise ConfigError(f"metrics: {name} must be one number, under a name of its own")
        return scores | {name: float(value) for name, value in added.items()}

    def reset(self) -> None:
        for metric in (*self.built_in, self.added):
            metric.reset()


class Overall(Metric):
    """Keeps whole counts, so accuracy and F1 don't depend on batches or devices."""

    full_state_update = False
    tokens: Tensor  # [right, all, those that `loss` is of]
    entities: Tensor  # [right, predicted, gold]
    loss: Tensor

    def __init__(self, tagset: TagSet) -> None:
        super().__init__()
        self.tagset = tagset
        self.add_state("tokens", torch.zeros(3).long(), "sum")
        self.add_state("entities", torch.zeros(3).long(), "sum")
        self.add_state("loss", torch.zeros(()), "sum")

    def update(self, batch: Batch, predicted: Tensor, loss: Tensor, loss_tokens: int) -> None:
        self.tokens[0] += (predicted == batch.written_tags).sum()
        self.tokens[1] += batch.num_tokens
        self.tokens[2] += loss_tokens
        self.loss += loss
        if self.tagset.has_entities:
            gold_tags = _renamed(self.tagset, batch.tag_names)
            counts = count_entities(gold_tags, predicted, batch.tags, batch.lengths)
            self.entities += counts.sum(1).to(self.device)
            self.entities[2] += batch.lost_entities

    def compute(self) -> dict[str, float]:
        """`score`, on which the best model is chosen, is F1 for entities and else accuracy."""
        right, tokens, loss_tokens = self.tokens.tolist()
        if not tokens:  # a subclass's own step has counted nothing
            return {}
        scores = {"loss": self.loss.item() / loss_tokens} if loss_tokens else {}
        scores["accuracy"] = right / tokens
        if self.tagset.has_entities:
            found = rates(*self.entities.tolist())
            scores |= {name: found[name] for name in ("precision", "recall", "f1")}
        return scores | {"score": scores.get("f1", scores["accuracy"])}


@lru_cache(maxsize=4)  # a tag set takes time to work out its tables
def _renamed(tagset: TagSet, names: tuple[str, ...]) -> TagSet:
    return replace(tagset, names=names)
