"""The scores of one split, added up batch by batch and over all ranks."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric, MetricCollection, SumMetric

from padless.batch import Batch
from padless.errors import ConfigError, DataError
from padless.model.network import Network
from padless.nn.packing import Packing
from padless.system.error_context import as_config_error
from padless.system.instantiate import accepts_argument, build, resolve_target
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.saved.score_names import BUILT_IN, RATES
from padless.tagging.scoring.metrics import TagScores


class SplitMetrics(nn.Module):
    """The built-in scores of each tag column, and those that the `metrics` config adds."""

    columns: Any

    def __init__(self, vocabulary: Vocabulary, metrics: Mapping[str, Any]) -> None:
        super().__init__()
        self.names = list(vocabulary.columns)  # A lone column has no name.
        added: list[dict[str, Metric]] = [{} for _ in vocabulary.tagsets]
        for name, node in metrics.items():
            key, node, column = f"metrics.{name}", dict(node), 0
            if "tag_column" in node and not accepts_argument(
                resolve_target(key, node), "tag_column"
            ):
                column = self._number_of(key, node.pop("tag_column"))
            tags = vocabulary.tagsets[column]
            # The last class is for all the gold tags that training never saw.
            metric = build(
                key, node, offered={"num_classes": len(tags) + 1, "tag_names": tags.names}
            )
            if not isinstance(metric, Metric):
                raise ConfigError(f"{key} must be a torchmetrics Metric")
            if name in BUILT_IN or "." in name or hasattr(MetricCollection, name):
                raise ConfigError(f"{key} needs another name")
            added[column][name] = metric
        self.columns = nn.ModuleList(map(ColumnMetrics, vocabulary.tagsets, added))

    def _number_of(self, key: str, column: Any) -> int:
        if str(column) not in self.names:
            choices = ", ".join(self.names) or "several columns in data.tag_column"
            raise ConfigError(f"{key}.tag_column must be one of {choices}, not {column!r}")
        return self.names.index(str(column))

    def update(self, network: Network, batch: Batch, logits: Tensor) -> None:
        if len(batch.tags) != batch.num_tokens:
            raise DataError("batch", None, "these sentences have no tags to score against")
        predicted = network.predict(batch, logits).reshape(batch.num_tokens, -1)
        for column, own_logits in enumerate(network.split(logits)):
            gold = batch.of_column(column)
            loss, tokens = _known_loss(network, column, own_logits, gold)
            self.columns[column].update(gold, predicted[:, column], loss, tokens)

    def compute(self) -> dict[str, float]:
        """Every rank must call this."""
        with warnings.catch_warnings():  # A rank may have had no sentence.
            warnings.filterwarnings("ignore", ".*called before the ``update``")
            built_in = [column.compute() for column in self.columns]
            added = [item for column in self.columns for item in column.added.compute().items()]
        scores = dict(built_in[0])
        for name, column in zip(self.names, built_in, strict=False):
            scores |= {f"{name}/{key}": value for key, value in column.items()}
        for name, value in added:
            if name in BUILT_IN or name in scores or torch.as_tensor(value).numel() != 1:
                raise ConfigError(f"metrics: {name} must be one number, under a name of its own")
            scores[name] = float(value)
        return scores

    def reset(self) -> None:
        for metric in self.modules():
            if isinstance(metric, Metric):
                metric.reset()


class ColumnMetrics(nn.Module):
    def __init__(self, tagset: TagSet, added: dict[str, Metric]) -> None:
        super().__init__()
        self.tagset, self.scores = tagset, TagScores(tagset)
        self.loss, self.loss_tokens = SumMetric("disable"), SumMetric("disable")
        self.added = MetricCollection(added, compute_groups=False)  # type: ignore[arg-type]

    def update(self, batch: Batch, predicted: Tensor, loss: Tensor, loss_tokens: int) -> None:
        extended = _renamed(self.tagset, batch.tag_names)
        self.scores.update(predicted, batch.tags, batch.lengths, batch.written_tags, extended)
        self.scores.entities[2, -1] += batch.lost_entities
        self.loss.update(loss)
        self.loss_tokens.update(loss_tokens)
        # A metric is handed those of these three that its `update` names.
        target = batch.written_tags.clamp(max=len(self.tagset))
        with as_config_error("metrics, given the predicted and the gold tag numbers"):
            self.added.update(preds=predicted, target=target, batch=batch)

    def compute(self) -> dict[str, float]:
        """`score`, the default for `monitor.metric`, is F1 for entities and else accuracy."""
        found, loss, tokens = self.scores.compute(), self.loss.compute(), self.loss_tokens.compute()
        if not found["per_tag"]:  # A subclass's own step has counted nothing.
            return {}
        scores = {"loss": loss.item() / tokens.item()} if tokens else {}
        scores |= {name: found[name] for name in RATES if name in found}
        return scores | {"score": scores.get("f1", scores["accuracy"])}


def _known_loss(network: Network, column: int, logits: Tensor, batch: Batch) -> tuple[Tensor, int]:
    """The loss and the tokens of the sentences that have no tag that training never saw."""
    tags, lengths, num_tags = batch.tags, batch.lengths, logits.shape[1]
    if len(batch.tag_names) == num_tags or tags.max() < num_tags:
        return network.column_loss(column, logits, tags, batch.plan.packing), batch.num_tokens
    known = torch.segment_reduce(tags.cpu().float(), "max", lengths=lengths) < num_tags
    if not known.any():
        return logits.new_zeros(()), 0
    kept = known.repeat_interleave(lengths).to(tags.device)
    packing = Packing.from_lengths(lengths[known]).to(tags.device)
    return network.column_loss(column, logits[kept], tags[kept], packing), int(lengths[known].sum())


@lru_cache(maxsize=16)  # A tag set takes time to work out its tables.
def _renamed(tagset: TagSet, names: tuple[str, ...]) -> TagSet:
    return replace(tagset, names=names)
