"""Building a network from its config.

A saved model may come from a stranger, so this builds only the PyTorch modules of this folder,
unless the caller trusts the config.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from padless.errors import ConfigError
from padless.model.heads import Heads
from padless.model.network import Network
from padless.system.instantiate import build, nodes_in, resolve_target

MODEL_KEYS = ("dropout", "miss_cost", "embedder", "encoder", "head")


def model_config(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that shape the network. Only some networks have `inputs`."""
    inputs = {"inputs": settings["inputs"]} if settings.get("inputs") else {}
    return {key: settings[key] for key in MODEL_KEYS} | inputs


def build_network(
    config: Mapping[str, Any],
    input_sizes: Mapping[str, int],
    token_inputs: Mapping[str, Any] | None,
    tagsets: Sequence[Any],
    trust_code: bool,
    check: bool,
) -> Network:
    """`tagsets` has each tag column's `TagSet`. With `check`, each part's settings are checked."""

    def part(name: str, sizes: Mapping[str, Any], **offered: Any) -> Any:
        key, node = f"model.{name}", config[name]
        for each in [node] if trust_code else [node, *nodes_in(node)]:
            kind = resolve_target(key, each, homes=None if trust_code else (f"{__package__}.",))
            if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
                raise ConfigError(f"{key}: {each['_target_']} is not a class of PyTorch module")
        return build(key, node, sizes, offered, check=check)

    needed = [*MODEL_KEYS, "inputs"] if token_inputs else MODEL_KEYS
    if missing := [key for key in needed if key not in config]:
        raise ConfigError(f"model.{missing[0]} is missing")
    embedder = part("embedder", input_sizes)
    inputs = part("inputs", token_inputs) if token_inputs else None
    width = embedder.output_size + (inputs.output_size if inputs else 0)
    encoder = part("encoder", {"input_size": width})
    heads = []
    for tags in tagsets:
        legal = None if tags.legal() is None else torch.from_numpy(tags.legal())
        sizes = {"input_size": encoder.output_size, "num_tags": len(tags), "legal": legal}
        heads.append(part("head", sizes, tag_names=tags.names))
    head = Heads(heads, tagsets) if len(heads) > 1 else heads[0]
    return Network(embedder, encoder, head, config["dropout"], config["miss_cost"], inputs)
