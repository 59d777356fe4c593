"""Building a network from its config.

A saved model may come from a stranger, so this builds only PyTorch modules, and only those of
this folder unless the caller trusts the config.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from padless.errors import ConfigError
from padless.model.extended import Extended, Heads
from padless.model.network import Network
from padless.system.blame import blaming
from padless.system.targets import target_of

MODEL_KEYS = ("dropout", "miss_cost", "embedder", "encoder", "head")


class Output(NamedTuple):
    """A tag column."""

    num_tags: int
    legal: Tensor | None
    has_entities: bool


def model_config(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that shape the network. Only some networks have `inputs`."""
    inputs = {"inputs": settings["inputs"]} if settings.get("inputs") else {}
    return {key: settings[key] for key in MODEL_KEYS} | inputs


def build_network(
    config: Mapping[str, Any],
    input_sizes: Mapping[str, int],
    token_inputs: Mapping[str, Any] | None,
    outputs: Sequence[Output],
    trust_code: bool,
) -> Network:
    def part(name: str, **sizes: Any) -> Any:
        key, node = f"model.{name}", config[name]
        kind = target_of(key, node, homes=None if trust_code else (f"{__package__}.",))
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise ConfigError(f"{key}: {node['_target_']} is not a class of PyTorch module")
        options = {option: value for option, value in node.items() if option != "_target_"}
        with blaming(key):
            return kind(**sizes, **options)

    needed = [*MODEL_KEYS, "inputs"] if token_inputs else MODEL_KEYS
    if missing := [key for key in needed if key not in config]:
        raise ConfigError(f"model.{missing[0]} is missing")
    embedder = part("embedder", **input_sizes)
    inputs = part("inputs", **token_inputs) if token_inputs else None
    width = embedder.output_size + (inputs.output_size if inputs else 0)
    encoder = part("encoder", input_size=width)
    heads = [
        part("head", input_size=encoder.output_size, num_tags=output.num_tags, legal=output.legal)
        for output in outputs
    ]
    num_tags, _, has_entities = zip(*outputs, strict=True)
    head: Any = Heads(heads, num_tags, has_entities) if heads[1:] else heads[0]
    parts = embedder, encoder, head, config["dropout"], config["miss_cost"]
    return Extended(inputs, *parts) if inputs or heads[1:] else Network(*parts)
