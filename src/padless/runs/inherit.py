"""What the network of a new run takes over from the model of `init_from`."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from padless.config.arguments import read_options
from padless.data.columns import places_in, with_tag_columns
from padless.data.vocabulary import Vocabulary
from padless.formats import ReadOptions
from padless.saved.folder import Blueprint
from padless.system.notices import log
from padless.training.module import TaggingModule

Weights = dict[str, Tensor]


def with_columns(
    old: Blueprint, weights: Weights, data: dict[str, Any]
) -> tuple[Vocabulary, Weights]:
    """The model with the run's tag columns. Each keeps its head, wherever it stands now."""
    options = ReadOptions(**read_options(data))
    known = list(old.vocabulary.columns) or [str(old.reading.get("tag_column"))]
    names = options.column_names or [str(options.tag_column)]
    places = places_in(known, names)
    if dropped := [name for place, name in enumerate(known) if place not in places]:
        log.warning("data.tag_column leaves out the model's head for %s", ", ".join(dropped))
    moved = _without(weights, "head.")
    for number, place in enumerate(places):
        if place is not None:
            before, after = _head(place, len(known)), _head(number, len(names))
            own = (name for name in weights if name.startswith(before))
            moved |= {after + name.removeprefix(before): weights[name] for name in own}
    return with_tag_columns(old.vocabulary, names, places), moved


def copy_weights(old: Vocabulary, weights: Weights, module: TaggingModule) -> None:
    """New words, tags and inputs come after the old ones, whose weights keep their places."""
    new = module.vocabulary
    for number, (before, after) in enumerate(zip(old.tagsets, new.tagsets, strict=True)):
        if before.names and not before.reads(after):
            log.warning("the tags are in another scheme than the model's, so its head starts anew")
            weights = _without(weights, _head(number, len(new.tagsets)))
    for name, grown in module.network.state_dict().items():
        if name in weights:
            if name.startswith("encoder."):
                grown.zero_()  # so that a new input changes no answer until it has been learnt
            grown[tuple(map(slice, weights[name].shape))] = weights[name]


def _head(number: int, columns: int) -> str:
    """How the names of its weights start."""
    return f"head.{number}." if columns > 1 else "head."


def _without(weights: Mapping[str, Tensor], start: str) -> Weights:
    return {name: tensor for name, tensor in weights.items() if not name.startswith(start)}
