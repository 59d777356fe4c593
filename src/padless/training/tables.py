"""Keeping a step's cost from following the vocabulary.

Two things do it. Lazy Adam updates only the rows that a batch has touched, which changes what is
learnt. Sparse gradients spare zeroing, clipping and exchanging the others, which doesn't.
"""

from typing import Any

import lightning as L
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import nn
from torch.optim import Optimizer

from padless.errors import ConfigError
from padless.model.embedder import Embedder
from padless.nn.lazy import LazyRows, can_be_lazy
from padless.system.targets import PACKAGE

SEE_GRADIENTS = (  # the hooks in which a subclass or a callback would expect dense ones
    "backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_before_zero_grad",
    "configure_gradient_clipping",
    "configure_optimizers",
    "optimizer_step",
    "optimizer_zero_grad",
    "on_train_batch_end",
    "on_train_epoch_end",
)


def own_tables(module: nn.Module) -> list[nn.Embedding | nn.EmbeddingBag]:
    """Those of words and features. A fork's own embeddings are none of our business."""
    return [
        table for part in module.modules() if isinstance(part, Embedder) for table in part.tables
    ]


def make_lazy(optimizer: Optimizer, module: Any) -> bool:
    """Apply the module's `lazy_adam` to its optimizer, and say whether that is now lazy."""
    setting = module.hparams["lazy_adam"]
    if setting is True and not can_be_lazy(optimizer):
        raise ConfigError(f"lazy_adam=true needs Adam or AdamW, not {type(optimizer).__name__}")
    # A GPU updates a whole table sooner than it tells the CPU which rows a batch has.
    suits = can_be_lazy(optimizer) and module.device.type == "cpu"
    if is_lazy := suits if setting == "auto" else setting:
        LazyRows(optimizer, [table.weight for table in own_tables(module)])
    return is_lazy


def make_sparse(module: nn.Module, sparse: bool) -> None:
    for table in own_tables(module):
        table.sparse = sparse


def densify(module: nn.Module) -> None:
    for weight in (table.weight for table in own_tables(module)):
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.to_dense()


def may_be_sparse(module: Any, trainer: Any) -> bool:
    """Most code fails on a sparse gradient, so there are none if other code than ours may look."""
    hooked = [(part, hook) for part in (module, *trainer.callbacks) for hook in SEE_GRADIENTS]
    device = trainer.strategy.root_device.type
    if isinstance(trainer.strategy, SingleDeviceStrategy):
        suits = device == "cpu" or (device == "cuda" and module.hparams["lazy_adam"] is True)
    else:
        suits = device == "cpu" and isinstance(trainer.strategy, DDPStrategy)  # NCCL takes none
        # DDP also fails if a gradient turns dense, as under a tied weight or a penalty on weights.
        embedders = [part for part in module.modules() if isinstance(part, Embedder)]
        hooked += [(module, "training_step"), *((part, "forward") for part in embedders)]
    return suits and module.automatic_optimization and all(_is_ours(*pair) for pair in hooked)


def _is_ours(part: Any, hook: str) -> bool:
    """Or Lightning's, or not there at all, or of a part that says it copes."""
    if getattr(part, "takes_sparse_gradients", False):
        return True
    home = getattr(getattr(part, hook, None), "__module__", None) or PACKAGE
    return home.partition(".")[0] in (PACKAGE, L.__name__)
