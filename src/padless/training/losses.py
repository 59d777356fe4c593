"""What the steps make of the network's loss, which is a sum over a batch's tokens."""

import lightning as L
import torch
from torch import Tensor, nn

from padless.batch import Batch
from padless.errors import DataError
from padless.model.network import Network
from padless.nn.packing import Packing
from padless.tagging.corpus.vocabulary import Vocabulary


def loss_weight(batch: Batch, batch_idx: int, trainer: L.Trainer) -> float:
    """The factor with which each token of an update counts the same, on any rank or batch.

    DDP averages over ranks, and Lightning over accumulated batches, so both are undone here.
    """
    ranks, window = trainer.world_size, trainer.accumulate_grad_batches
    step = _tagged(batch).step
    if step is not None and step.ranks == ranks:
        earlier = batch_idx % window  # the batches of this update that came before
        left = trainer.num_training_batches - batch_idx  # an epoch's last update may be short
        size = int(min(window, earlier + left))
        first = max(0, step.number - earlier)
        return ranks * window / int(step.tokens[first : first + size].sum())

    # A plain loader's batch knows of no others. The ranks can be asked, but later batches can't.
    tokens = torch.tensor(batch.num_tokens, device=batch.rows.device)
    return ranks / max(1, int(trainer.strategy.reduce(tokens, reduce_op="sum")))


class RecentLoss:
    """The loss per token, of all ranks, since it was last taken."""

    def __init__(self) -> None:
        self.latest = self._sum = torch.zeros(())  # `latest` is the last batch's sum
        self._tokens = 0

    def add(self, loss: Tensor, tokens: int) -> None:
        self.latest = loss.detach()
        self._sum, self._tokens = self._sum + self.latest, self._tokens + tokens

    def take(self, trainer: L.Trainer) -> Tensor:
        """Every rank must call this. The result is on the CPU, where a bar can read it freely."""
        mine = torch.stack([self._sum, self._sum.new_tensor(self._tokens)])
        loss, tokens = trainer.strategy.reduce(mine, reduce_op="sum").cpu()
        self._sum, self._tokens = torch.zeros(()), 0
        return loss / tokens


def refuse_new_tags(batch: Batch, vocabulary: Vocabulary) -> None:
    numberings = [batch.numbering, *(gold.numbering for gold in batch.further)]
    for numbering, known in zip(numberings, vocabulary.tagsets, strict=False):
        if new := numbering.tags[len(known) :]:
            raise DataError(
                "train",
                None,
                f"the model has no tag {new[0]!r} to learn. To add tags, save it, and "
                'fine-tune with padless.train(..., overrides=["init_from=FOLDER"]).',
            )


def known_loss(network: Network, scores: Tensor, batch: Batch) -> tuple[Tensor, int]:
    """The loss and the tokens of the sentences that have no tag that training never saw."""
    tags, lengths = _tagged(batch).tags, batch.lengths
    if len(batch.tag_names) == scores.shape[1] or tags.max() < scores.shape[1]:
        return network.loss_of(scores, tags, batch.plan.packing), batch.num_tokens
    known = torch.segment_reduce(tags.cpu().float(), "max", lengths=lengths) < scores.shape[1]
    if not known.any():
        return scores.new_zeros(()), 0
    kept = known.repeat_interleave(lengths).to(tags.device)
    packing = Packing.from_lengths(lengths[known]).to(tags.device)
    return network.loss_of(scores[kept], tags[kept], packing), int(lengths[known].sum())


def zero_loss(network: nn.Module) -> Tensor:
    """A loss that gives each weight a zero gradient, dense or sparse as DDP expects it."""
    sparse = {part.weight for part in network.modules() if getattr(part, "sparse", False) is True}
    parts = [
        nn.functional.embedding(weight.new_zeros(0).long(), weight, sparse=True)
        if weight in sparse
        else weight
        for weight in network.parameters()
    ]
    return 0 * sum(part.sum() for part in parts)  # type: ignore[return-value]


def _tagged(batch: Batch) -> Batch:
    if len(batch.tags) != batch.num_tokens:
        raise DataError("batch", None, "these sentences have no tags, so they can only be tagged")
    return batch
