"""Sparse embedding updates, so that step time doesn't grow with the vocabulary.

Two things do it. Lazy Adam updates only the rows that a batch has touched, which changes what is
learnt. Sparse gradients spare zeroing, clipping and exchanging the others, which doesn't. Most code
fails on a sparse gradient, so gradients are dense unless every hook of the fit is known to cope.
"""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import lightning as L
from lightning.pytorch.callbacks import ModelPruning
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import Tensor, nn
from torch.optim import Optimizer

from padless.errors import ConfigError
from padless.model.embedder import Embedder
from padless.nn.kernels.dispatch import has_hooks
from padless.nn.lazy_adam import LazyAdamHooks, supports_lazy_updates

Table = nn.Embedding | nn.EmbeddingBag

# These hooks run when there is no gradient to see.
SPARSE_SAFE_HOOKS = re.compile(
    "setup|teardown|configure_callbacks|save_hyperparameters|on_train_(epoch_|batch_)?start"
    "|.*(fit|validation|test|predict|checkpoint|state_dict|dataloader).*"
)
SPARSE_SAFE_CLASSES = (  # by name, since a fork adds its own hooks to these very classes
    "TaggingModule.forward",
    "TaggingModule.loss",
    "TaggingModule.training_step",
    "TaggingModule.configure_optimizers",
    "StepHooks.configure_gradient_clipping",
)


def built_in_embeddings(module: nn.Module) -> list[Table]:
    """Those of words and features, unless a fork has replaced, pruned or reparametrised them."""
    tables = [table for embedder in _embedders(module) for table in embedder.tables]
    return [table for table in tables if isinstance(table.weight, nn.Parameter)]


def enable_lazy_adam(optimizer: Optimizer, module: Any) -> bool:
    """Apply the module's `lazy_adam` to its optimizer, and say whether that is now lazy."""
    is_lazy = _asks_for_lazy(module, module.device.type)
    if is_lazy and not supports_lazy_updates(optimizer):
        if module.hparams["lazy_adam"] == "auto":
            return False
        raise ConfigError(f"lazy_adam=true needs Adam or AdamW, not {type(optimizer).__name__}")
    if is_lazy:
        LazyAdamHooks(optimizer, [table.weight for table in built_in_embeddings(module)])
    return is_lazy


def enable_sparse_gradients(module: Any, trainer: Any) -> list[Any]:
    """Make gradients sparse where that is safe and pays. Return the hooks for `disable_sparse_gradients`."""
    module.sparse_tables = _may_be_sparse(module, trainer)
    for table in module.sparse_tables:
        table.sparse = True
    if not isinstance(trainer.strategy, DDPStrategy):
        return []
    weights = [table.weight for table in module.sparse_tables if table.weight.requires_grad]
    return [weight.register_post_accumulate_grad_hook(_keep_sparse) for weight in weights]


def disable_sparse_gradients(tables: Sequence[Table], hooks: Sequence[Any]) -> None:
    """However a fit ends, any optimizer can then take over."""
    for table in tables:
        table.sparse = False
    for hook in hooks:
        hook.remove()


def _keep_sparse(weight: Tensor) -> None:
    """A penalty on the weights makes a gradient dense, but DDP expects a sparse one every time."""
    if weight.grad is not None and not weight.grad.is_sparse:
        weight.grad = weight.grad.to_sparse(1)


def _may_be_sparse(module: Any, trainer: Any) -> list[Table]:
    device = trainer.strategy.root_device.type
    if isinstance(trainer.strategy, SingleDeviceStrategy):
        pays = device in ("cpu", "cuda") and _asks_for_lazy(module, device)
    else:
        pays = device == "cpu" and isinstance(trainer.strategy, DDPStrategy)  # NCCL takes none.
    is_usual = module.automatic_optimization and trainer.precision not in ("16-true", "bf16-true")
    all_cope = all(map(_copes, [module, *trainer.callbacks]))
    if not (pays and is_usual and all_cope) or any(map(has_hooks, module.modules())):
        return []
    weights = [id(weight) for _, weight in module.named_parameters(remove_duplicate=False)]
    untied = [
        table for table in built_in_embeddings(module) if weights.count(id(table.weight)) == 1
    ]
    return [table for table in untied if not (table.sparse or table.weight._backward_hooks)]


def zero_loss(module: nn.Module) -> Tensor:
    """A loss that gives every weight a zero gradient, dense or sparse as DDP expects it."""
    sparse = {part.weight for part in module.modules() if getattr(part, "sparse", False) is True}
    parts = [
        nn.functional.embedding(weight.new_zeros(0).long(), weight, sparse=True)
        if weight in sparse
        else weight
        for weight in module.parameters()
    ]
    return 0 * sum(part.sum() for part in parts)  # type: ignore[return-value]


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


def _copes(part: L.Callback | L.LightningModule) -> bool:
    """True if each hook of the part is Lightning's own, harmless, or known to cope."""
    base = L.Callback if isinstance(part, L.Callback) else L.LightningModule
    names = [name for name, _ in inspect.getmembers(base, inspect.isfunction) if name[0] != "_"]
    names = [name for name in names if name == "forward" or not hasattr(nn.Module, name)]
    names += ["loss"] if base is L.LightningModule else []
    hooks = [getattr(part, name) for name in names if not SPARSE_SAFE_HOOKS.fullmatch(name)]
    others = [hook for hook in hooks if not str(hook.__module__).startswith("lightning.")]
    is_known = all(getattr(hook, "__qualname__", None) in SPARSE_SAFE_CLASSES for hook in others)
    return getattr(part, "takes_sparse_gradients", is_known and not isinstance(part, ModelPruning))
