"""What the network of a new run takes over from the model of `init_from`."""

from torch import Tensor

from padless.module import TaggingModule
from padless.system.notices import log
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.column_names import Places

Weights = dict[str, Tensor]


def copy_weights(old: Vocabulary, weights: Weights, module: TaggingModule, places: Places) -> None:
    """New words, tags and inputs come after the old ones, whose weights keep their places."""
    weights = _with_heads_moved(old, weights, module.vocabulary, places)
    for name, grown in module.network.state_dict().items():
        if name in weights:
            if name.startswith("encoder."):
                grown.zero_()  # so that a new input changes no answer until it has been learnt
            grown[tuple(map(slice, weights[name].shape))] = weights[name]


def without_stale_heads(weights: Weights, wanted: Weights) -> Weights:
    """A head is of no use without the layer that it read, or if it has no room."""
    lacks_layer = any(name.startswith("encoder.") for name in weights.keys() - wanted.keys())
    shrinks = any(wanted[name].numel() < weights[name].numel() for name in wanted.keys() & weights)
    if not (lacks_layer or shrinks):
        return weights
    log.warning("the model's head doesn't suit the new settings, so the head starts anew")
    return {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}


def _with_heads_moved(
    old: Vocabulary, weights: Weights, new: Vocabulary, places: Places
) -> Weights:
    """A head follows its column, wherever that stands now."""
    if dropped := [name for place, name in enumerate(old.columns or [""]) if place not in places]:
        whose = f" for {', '.join(dropped)}" if old.columns else ""
        log.warning("data.tag_column leaves out the model's head%s", whose)
    moved = {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}
    for number, place in enumerate(places):
        if place is None:
            continue
        if not old.tagsets[place].reads(new.tagsets[number]):
            log.warning("the tags are in another scheme than the model's, so its head starts anew")
            continue
        before, after = _head(place, old), _head(number, new)
        own = (name for name in weights if name.startswith(before))
        moved |= {after + name.removeprefix(before): weights[name] for name in own}
    return moved


def _head(number: int, vocabulary: Vocabulary) -> str:
    """How the names of its weights start."""
    return f"head.{number}." if vocabulary.columns else "head."
