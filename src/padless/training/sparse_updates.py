"""Sparse embedding updates, so that step time doesn't grow with the vocabulary.

There are two mechanisms:

- Lazy Adam updates only the embedding rows that a batch uses. This changes what the model learns.
- Sparse gradients avoid zeroing, clipping and all-reducing the unused rows. This affects only
  speed. Most code fails on a sparse gradient, so gradients stay dense unless every hook of the
  module and of its callbacks is known to support sparse ones.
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

EmbeddingTable = nn.Embedding | nn.EmbeddingBag

# The names of hooks that run when there is no gradient to look at, so any override is safe.
SPARSE_SAFE_HOOKS = re.compile(
    "setup|teardown|configure_callbacks|save_hyperparameters|on_train_(epoch_|batch_)?start"
    "|.*(fit|validation|test|predict|checkpoint|state_dict|dataloader).*"
)
# The `__qualname__` of each built-in method that supports sparse gradients. Methods are listed one
# by one, instead of whole classes, because a fork may add its own hooks to these classes.
SPARSE_SAFE_METHODS = (
    "TaggingModule.forward",
    "TaggingModule.loss",
    "TaggingModule.training_step",
    "TaggingModule.configure_optimizers",
    "StepHooks.configure_gradient_clipping",
)


def built_in_embeddings(module: nn.Module) -> list[EmbeddingTable]:
    """Return the word and feature tables, except any that were replaced, pruned or parametrized."""
    embedders = [submodule for submodule in module.modules() if isinstance(submodule, Embedder)]
    tables = [table for embedder in embedders for table in embedder.tables]
    return [table for table in tables if isinstance(table.weight, nn.Parameter)]


def enable_lazy_adam(optimizer: Optimizer, module: Any) -> bool:
    """Switch the optimizer to lazy Adam if the module's `lazy_adam` asks to. Return True if so."""
    is_lazy = _wants_lazy_adam(module, module.device.type)
    if is_lazy and not supports_lazy_updates(optimizer):
        if module.hparams["lazy_adam"] == "auto":
            return False
        raise ConfigError(
            f"lazy_adam=true needs Adam or AdamW, not {type(optimizer).__name__}. Set "
            "lazy_adam=auto, or choose one of those"
        )
    if is_lazy:
        # The constructor registers its hooks on the optimizer.
        LazyAdamHooks(optimizer, [table.weight for table in built_in_embeddings(module)])
    return is_lazy


def enable_sparse_gradients(module: Any, trainer: Any) -> list[Any]:
    """Turn on sparse gradients where they are safe and faster, and set `module.sparse_tables`.

    Return the hook handles that `disable_sparse_gradients` must remove.
    """
    module.sparse_tables = _choose_sparse_tables(module, trainer)
    for table in module.sparse_tables:
        table.sparse = True
    if not isinstance(trainer.strategy, DDPStrategy):
        return []
    weights = [table.weight for table in module.sparse_tables if table.weight.requires_grad]
    return [weight.register_post_accumulate_grad_hook(_keep_sparse) for weight in weights]


def disable_sparse_gradients(tables: Sequence[EmbeddingTable], hooks: Sequence[Any]) -> None:
    """Go back to dense gradients when a fit ends or fails, so that any optimizer works later."""
    for table in tables:
        table.sparse = False
    for hook in hooks:
        hook.remove()


def _keep_sparse(weight: Tensor) -> None:
    """Convert a dense gradient back to sparse, because DDP expects a sparse one in every step.

    A loss term that uses the whole table, such as an L2 penalty, makes the gradient dense.
    """
    if weight.grad is not None and not weight.grad.is_sparse:
        weight.grad = weight.grad.to_sparse(1)


def _choose_sparse_tables(module: Any, trainer: Any) -> list[EmbeddingTable]:
    """Return the embedding tables for which sparse gradients are both safe and faster."""
    device = trainer.strategy.root_device.type
    if isinstance(trainer.strategy, SingleDeviceStrategy):
        is_faster = device in ("cpu", "cuda") and _wants_lazy_adam(module, device)
    else:
        # NCCL, the backend for GPUs, can't all-reduce sparse gradients.
        is_faster = device == "cpu" and isinstance(trainer.strategy, DDPStrategy)
    has_half_weights = trainer.precision in ("16-true", "bf16-true")
    hooks_are_safe = all(map(_supports_sparse_gradients, [module, *trainer.callbacks]))
    is_safe = module.automatic_optimization and not has_half_weights and hooks_are_safe
    if not (is_faster and is_safe) or any(map(has_hooks, module.modules())):
        return []
    # Leave out a table whose weight is tied to another layer, has a gradient hook, or was made
    # sparse by the user.
    weight_ids = [id(weight) for _, weight in module.named_parameters(remove_duplicate=False)]
    untied = [
        table for table in built_in_embeddings(module) if weight_ids.count(id(table.weight)) == 1
    ]
    return [table for table in untied if not (table.sparse or table.weight._backward_hooks)]


def zero_loss(module: nn.Module) -> Tensor:
    """Return a loss that gives every weight a zero gradient, dense or sparse as DDP expects."""
    sparse_weights = {
        layer.weight for layer in module.modules() if getattr(layer, "sparse", False) is True
    }
    terms: list[Tensor] = []
    for weight in module.parameters():
        if weight in sparse_weights:
            no_ids = weight.new_zeros(
                0
            ).long()  # Looking up no rows gives an empty sparse gradient.
            terms.append(nn.functional.embedding(no_ids, weight, sparse=True))
        else:
            terms.append(weight)
    return 0 * sum(term.sum() for term in terms)  # type: ignore[return-value]


def densify(tables: Sequence[EmbeddingTable]) -> None:
    """Convert the tables' sparse gradients to dense ones, for an optimizer that isn't lazy."""
    for table in tables:
        weight = table.weight
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.to_dense()


def _wants_lazy_adam(module: Any, device: str) -> bool:
    """Resolve the module's `lazy_adam` setting for a device type."""
    # "auto" is off on a GPU, where updating a whole table takes less time than waiting for the
    # batch's row indices to reach the CPU.
    setting = module.hparams["lazy_adam"]
    return device == "cpu" if setting == "auto" else bool(setting)


def _supports_sparse_gradients(owner: L.Callback | L.LightningModule) -> bool:
    """Return True if each hook of this callback or module is Lightning's own, or is listed as safe.

    A `takes_sparse_gradients` attribute on the callback or module overrides the result.
    """
    base = L.Callback if isinstance(owner, L.Callback) else L.LightningModule
    # The hooks are the public methods that Lightning adds to nn.Module, plus `forward` and `loss`.
    names = [name for name, _ in inspect.getmembers(base, inspect.isfunction) if name[0] != "_"]
    names = [name for name in names if name == "forward" or not hasattr(nn.Module, name)]
    if base is L.LightningModule:
        names.append("loss")
    hooks = [getattr(owner, name) for name in names if not SPARSE_SAFE_HOOKS.fullmatch(name)]
    overrides = [hook for hook in hooks if not str(hook.__module__).startswith("lightning.")]
    is_safe = all(getattr(hook, "__qualname__", None) in SPARSE_SAFE_METHODS for hook in overrides)
    return getattr(owner, "takes_sparse_gradients", is_safe and not isinstance(owner, ModelPruning))
