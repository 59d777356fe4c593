"""Builds the tagger's `Network` from its config.

A saved model's config names classes to import, and may come from an untrusted source. So only the
`nn.Module` classes in this folder are allowed, unless the caller passes `trust_code`.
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
    """Pick the settings that define the network. `inputs` is included only if it is set."""
    config = {key: settings[key] for key in MODEL_KEYS}
    if settings.get("inputs"):
        config["inputs"] = settings["inputs"]
    return config


def build_network(
    config: Mapping[str, Any],
    input_sizes: Mapping[str, int],
    token_inputs: Mapping[str, Any] | None,
    tagsets: Sequence[Any],
    trust_code: bool,
    check: bool,
) -> Network:
    """Build an untrained network, in which each part is sized to fit the part before it.

    Args:
        config: The `model` config, with a `_target_` for each part.
        input_sizes: The embedder's arguments that come from the vocabulary, such as `num_words`.
        token_inputs: The same for `TokenInputs`, or None if the network has no such part.
        tagsets: The `TagSet` of each tag column. Each column gets its own head.
        trust_code: Whether to allow classes from outside this folder.
        check: Whether to check each part's settings against its type annotations.
    """
    allowed_prefixes = None if trust_code else (f"{__package__}.",)

    def build_part(name: str, sizes: Mapping[str, Any], **optional_arguments: Any) -> Any:
        """Build `config[name]`. Each optional argument is passed only if the class accepts it."""
        key = f"model.{name}"
        node = config[name]
        # An untrusted config could also name a class in a nested `_target_`.
        nodes_to_check = [node] if trust_code else [node, *nodes_in(node)]
        for checked in nodes_to_check:
            target = resolve_target(key, checked, allowed_prefixes)
            if not (isinstance(target, type) and issubclass(target, nn.Module)):
                raise ConfigError(
                    f"{key}: {checked['_target_']} is not a subclass of torch.nn.Module"
                )
        return build(key, node, sizes, optional_arguments, check=check)

    required_keys = [*MODEL_KEYS, "inputs"] if token_inputs else MODEL_KEYS
    for required_key in required_keys:
        if required_key not in config:
            raise ConfigError(
                f"model.{required_key} is missing from the config; conf/model/cnn_lstm.yaml shows "
                "its settings"
            )
    embedder = build_part("embedder", input_sizes)
    inputs = build_part("inputs", token_inputs) if token_inputs else None
    width = embedder.output_size + (inputs.output_size if inputs else 0)
    encoder = build_part("encoder", {"input_size": width})
    heads = []
    for tagset in tagsets:
        legal = None if tagset.legal() is None else torch.from_numpy(tagset.legal())
        sizes = {"input_size": encoder.output_size, "num_tags": len(tagset), "legal": legal}
        heads.append(build_part("head", sizes, tag_names=tagset.names))
    head = Heads(heads, tagsets) if len(heads) > 1 else heads[0]
    return Network(embedder, encoder, head, config["dropout"], config["miss_cost"], inputs)
