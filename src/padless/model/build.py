"""Building a network from its config.

A saved model may come from a stranger, so this builds only PyTorch modules, and only those of
this folder unless the caller trusts the config.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from padless.errors import ConfigError
from padless.model.network import Network
from padless.system.blame import blaming
from padless.system.targets import target_of

MODEL_KEYS = ("dropout", "miss_cost", "embedder", "encoder", "head")


def build_network(
    config: Mapping[str, Any],
    input_sizes: Mapping[str, int],
    num_tags: int,
    legal: Tensor | None,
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

    if missing := [key for key in MODEL_KEYS if key not in config]:
        raise ConfigError(f"model.{missing[0]} is missing")
    embedder = part("embedder", **input_sizes)
    encoder = part("encoder", input_size=embedder.output_size)
    head = part("head", input_size=encoder.output_size, num_tags=num_tags, legal=legal)
    return Network(embedder, encoder, head, config["dropout"], config["miss_cost"])
