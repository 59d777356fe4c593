"""Building a network from its config.

Hydra's `instantiate` calls whatever a `_target_` names. A saved model may come from a stranger,
so this builds only PyTorch modules, and only this package's unless the caller trusts the config.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from torch import Tensor, nn

from padless.errors import ConfigError
from padless.model.network import Network


def build_network(
    config: Mapping[str, Any],
    input_sizes: Mapping[str, int],
    num_tags: int,
    legal: Tensor | None,
    trust_code: bool,
) -> Network:
    def part(name: str, **sizes: Any) -> Any:
        arguments = dict(config[name])
        target = arguments.pop("_target_")
        try:
            return _module_class(target, trust_code)(**sizes, **arguments)
        except (ImportError, TypeError, ValueError, RuntimeError) as error:
            raise ConfigError(f"model.{name}: {error}") from error

    embedder = part("embedder", **input_sizes)
    encoder = part("encoder", input_size=embedder.output_size)
    head = part("head", input_size=encoder.output_size, num_tags=num_tags, legal=legal)
    return Network(embedder, encoder, head, config["dropout"], config["miss_cost"])


def _module_class(target: str, trust_code: bool) -> type[nn.Module]:
    ours = f"{__package__}."
    foreign = ValueError(
        f"{target} is not one of this package's modules. If you trust whoever made the model, "
        "pass trust_code=true."
    )
    if not (trust_code or target.startswith(ours)):  # before the import, which runs code
        raise foreign
    module, _, name = target.rpartition(".")
    found = getattr(import_module(module), name, None)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise ValueError(f"{target} is not a class of PyTorch module")
    if not (trust_code or found.__module__.startswith(ours)):
        raise foreign
    return found
