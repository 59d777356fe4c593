"""Keeping a step's cost from following the vocabulary.

Two things do it. Lazy Adam updates only the rows that a batch has touched, which changes what is
learnt. Sparse gradients spare zeroing, clipping and exchanging the others, which doesn't. But most
code fails on a sparse gradient, so there are none where other code than ours might meet one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.callbacks import ModelPruning
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import nn
from torch.optim import Optimizer

from padless.errors import ConfigError
from padless.model.embedder import Embedder
from padless.nn.kernels.choice import has_hooks
from padless.nn.lazy import LazyRows, can_be_lazy

Table = nn.Embedding | nn.EmbeddingBag

MEET_GRADIENTS = (
    *("forward", "training_step"),  # DDP fails if a penalty on weights turns a gradient dense
    *("on_before_backward", "backward", "on_after_backward"),
    *("configure_gradient_clipping", "clip_gradients"),
    *("configure_optimizers", "on_before_optimizer_step", "optimizer_step"),
    *("on_before_zero_grad", "optimizer_zero_grad", "on_train_batch_end", "on_train_epoch_end"),
)
KNOWN_TO_COPE = (  # by name, since a fork adds its own hooks inside this package too
    "Embedder.forward",
    "TaggingModule.forward",
    "TaggingModule.training_step",
    "TaggingModule.configure_optimizers",
    "TaggingModule.configure_gradient_clipping",
)


def own_tables(module: nn.Module) -> list[Table]:
    """Those of words and features, unless a fork has replaced, pruned or reparametrised them."""
    tables = [table for embedder in _embedders(module) for table in embedder.tables]
    return [table for table in tables if isinstance(table.weight, nn.Parameter)]


def make_lazy(optimizer: Optimizer, module: Any) -> bool:
    """Apply the module's `lazy_adam` to its optimizer, and say whether that is now lazy."""
    is_lazy = _asks_for_lazy(module, module.device.type)
    if is_lazy and not can_be_lazy(optimizer):
        if module.hparams["lazy_adam"] == "auto":
            return False
        raise ConfigError(f"lazy_adam=true needs Adam or AdamW, not {type(optimizer).__name__}")
    if is_lazy:
        LazyRows(optimizer, [table.weight for table in own_tables(module)])
    return is_lazy


def may_be_sparse(module: Any, trainer: Any) -> list[Table]:
    device = trainer.strategy.root_device.type
    if isinstance(trainer.strategy, SingleDeviceStrategy):
        pays = device in ("cpu", "cuda") and _asks_for_lazy(module, device)
    else:
        pays = device == "cpu" and isinstance(trainer.strategy, DDPStrategy)  # NCCL takes none
    is_usual = module.automatic_optimization and trainer.precision not in ("16-true", "bf16-true")
    all_cope = all(map(_copes, [module, *_embedders(module), *trainer.callbacks]))
    if not (pays and is_usual and all_cope) or any(map(has_hooks, module.modules())):
        return []
    weights = [id(weight) for _, weight in module.named_parameters(remove_duplicate=False)]
    untied = [table for table in own_tables(module) if weights.count(id(table.weight)) == 1]
    return [table for table in untied if not (table.sparse or table.weight._backward_hooks)]


def set_sparse(tables: Sequence[Table], sparse: bool) -> None:
    for table in tables:
        table.sparse = sparse and not table.weight._backward_hooks


@contextmanager
def sparse_gradients(tables: Sequence[Table]) -> Iterator[None]:
    """For one forward pass only, so that however a fit ends, any optimizer can take over."""
    set_sparse(tables, True)
    try:
        yield
    finally:
        set_sparse(tables, False)


def densify(tables: Sequence[Table]) -> None:
    for weight in (table.weight for table in tables):
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.to_dense()


def _embedders(module: nn.Module) -> list[Embedder]:
    return [part for part in module.modules() if isinstance(part, Embedder)]


def _asks_for_lazy(module: Any, device: str) -> bool:
    # A GPU updates a whole table sooner than it tells the CPU which rows a batch has.
    setting = module.hparams["lazy_adam"]
    return device == "cpu" if setting == "auto" else bool(setting)


def _copes(part: Any) -> bool:
    hooks = [getattr(part, name) for name in MEET_GRADIENTS if hasattr(part, name)]
    theirs = [hook for hook in hooks if not str(hook.__module__).startswith("lightning.")]
    is_known = all(getattr(hook, "__qualname__", None) in KNOWN_TO_COPE for hook in theirs)
    return getattr(part, "takes_sparse_gradients", is_known and not isinstance(part, ModelPruning))
