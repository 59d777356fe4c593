"""Copying the weights of the `init_from` model into a new run's network, for fine-tuning."""

from torch import Tensor

from padless.module import TaggingModule
from padless.system.notices import log
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.column_names import ColumnIndices

Weights = dict[str, Tensor]  # A network's state dict.


def copy_weights(
    old_vocabulary: Vocabulary,
    weights: Weights,
    module: TaggingModule,
    old_head_indices: ColumnIndices,
) -> None:
    """Copy the old model's `weights` into `module.network`, whose tensors may be larger.

    New words, tags and inputs come after the old ones, so each old tensor fills the start of the
    new one. `old_head_indices` has the old model's head for each new tag column, or None.
    """
    weights = _remap_heads(old_vocabulary, weights, module.vocabulary, old_head_indices)
    for name, tensor in module.network.state_dict().items():
        if name in weights:
            if name.startswith("encoder."):
                # A new input starts with zero weights, so it changes no prediction until trained.
                tensor.zero_()
            old_region = tuple(slice(size) for size in weights[name].shape)
            tensor[old_region] = weights[name]


def without_stale_heads(weights: Weights, new_weights: Weights) -> Weights:
    """Return the old model's `weights`, without its heads if they don't suit the new network.

    They don't if the new network lacks one of the old encoder's layers, or has a smaller tensor.
    """
    lacks_layer = any(name.startswith("encoder.") for name in weights.keys() - new_weights.keys())
    shared_names = new_weights.keys() & weights.keys()
    shrinks = any(new_weights[name].numel() < weights[name].numel() for name in shared_names)
    if not (lacks_layer or shrinks):
        return weights
    log.warning(
        "the init_from model's head doesn't suit the new model settings, so the head starts anew "
        "with untrained weights"
    )
    return {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}


def _remap_heads(
    old: Vocabulary, weights: Weights, new: Vocabulary, old_head_indices: ColumnIndices
) -> Weights:
    """Rename each head's weights for its tag column's new position, and drop unusable heads."""
    old_names = list(old.columns) or [""]
    dropped = [name for index, name in enumerate(old_names) if index not in old_head_indices]
    if dropped:
        columns = f" for {', '.join(dropped)}" if old.columns else ""
        log.warning(
            "data.tag_column leaves out the model's head%s, so those init_from weights are dropped",
            columns,
        )
    remapped = {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}
    for new_index, old_index in enumerate(old_head_indices):
        if old_index is None:
            continue
        if not old.tagsets[old_index].reads(new.tagsets[new_index]):
            log.warning(
                "the training tags are in another scheme than the init_from model's, so its head "
                "starts anew with untrained weights"
            )
            continue
        old_prefix = _head_prefix(old_index, old)
        new_prefix = _head_prefix(new_index, new)
        for name, tensor in weights.items():
            if name.startswith(old_prefix):
                remapped[new_prefix + name.removeprefix(old_prefix)] = tensor
    return remapped


def _head_prefix(index: int, vocabulary: Vocabulary) -> str:
    """Return the prefix of a head's state-dict keys. A model's only head has no index."""
    return f"head.{index}." if vocabulary.columns else "head."
