"""Building what a `_target_` names.

Hydra's `instantiate` wraps every error, so that a bug looks like a mistaken setting, and it can't
be told to distrust a name. A saved model may come from a stranger.
"""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from itertools import accumulate
from typing import Any

from padless.errors import ConfigError
from padless.system.error_context import as_config_error
from padless.system.validation import check_arguments

Node = Mapping[str, Any]
PACKAGE = __name__.partition(".")[0]
DIRECTIONS = ("_target_", "_partial_", "_args_", "_recursive_", "_convert_")


def build(
    key: str,
    node: Node,
    given: Node | None = None,
    offered: Node | None = None,
    *,
    check: bool = True,
    as_hydra: bool = False,
) -> Any:
    """Call the node's `_target_` with its other keys, after building any nested `_target_`s.

    Args:
        key: The node's place in the config, for messages.
        given: Further arguments, which replace the node's own.
        offered: Arguments for any target that has such a parameter, if the node has no value.
        check: Check the arguments against the target's annotations.
        as_hydra: Pass lists and dicts as OmegaConf's, as `hydra.utils.instantiate` does.
    """
    target = resolve_target(key, node)
    arguments, options = arguments_of(key, node, offered, check=check, as_hydra=as_hydra)
    for name, value in (offered or {}).items():
        if options.get(name) is None and accepts_argument(target, name):
            options[name] = value
    if check:
        check_arguments(key, target, options)
    make = partial(target, *arguments, **{**options, **(given or {})})
    with as_config_error(key):
        if not node.get("_partial_"):
            return make()
        inspect.signature(target).bind_partial(*arguments, **make.keywords)
    return make


def arguments_of(
    key: str, node: Node, offered: Node | None = None, check: bool = True, as_hydra: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """The node's positional and keyword arguments, with nested `_target_`s built."""
    as_hydra = as_hydra and node.get("_convert_", "none") == "none"

    def built(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [built(key, item) for item in value]
        if not isinstance(value, Mapping) or node.get("_recursive_") is False:
            return value
        if "_target_" in value:
            return build(key, value, None, offered, check=check, as_hydra=as_hydra)
        return {name: built(f"{key}.{name}", item) for name, item in value.items()}

    def argument(key: str, value: Any) -> Any:
        result = built(key, value)
        is_config = type(result) in (list, dict) and (result is value or "_target_" not in value)
        if as_hydra and is_config:
            from omegaconf import OmegaConf  # Tagging with a saved model doesn't need it.

            return OmegaConf.create(result, flags={"allow_objects": True})
        return result

    names = [name for name in node if name not in DIRECTIONS]
    options = {name: argument(f"{key}.{name}", node[name]) for name in names}
    return [argument(key, value) for value in node.get("_args_", [])], options


def nodes_in(value: Any) -> Iterator[Node]:
    """All that have a `_target_`, at any depth."""
    if isinstance(value, dict):
        if "_target_" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nodes_in(item)


def accepts_argument(target: Any, parameter: str) -> bool:
    """Also if a class hands it on to its base through `**kwargs`."""
    for each in target.__mro__[:-1] if isinstance(target, type) else [target]:
        parameters = inspect.signature(each).parameters
        if parameter in parameters:
            return True
        if not any(other.kind is other.VAR_KEYWORD for other in parameters.values()):
            break
    return False


def resolve_target(key: str, node: Node, homes: tuple[str, ...] | None = None) -> Any:
    """The class or function that the node names. If `homes` are given, it must be from them."""
    target = node.get("_target_") if isinstance(node, Mapping) else None
    if not (isinstance(target, str) and all(map(str.isidentifier, target.split(".")))):
        raise ConfigError(f"{key} needs a _target_ that names a class, such as mine.MyClass")
    foreign = ConfigError(
        f"{key}: {target} is not one of this package's parts. If you trust whoever made the "
        "model, pass trust_code=true."
    )
    if homes and not target.startswith(homes):  # before the import, which runs code
        raise foreign

    found = None
    for name in accumulate(target.split("."), "{}.{}".format):
        try:
            found = getattr(found, name.rpartition(".")[2], None) or import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:  # the module is there, and one of its own imports fails
                raise
            hint = ". Other processes can't see a script's or a notebook's classes: use a module."
            hint *= target.startswith("__main__.")
            raise ConfigError(f"{key}: there is no {name} to import{hint}") from error
    if not callable(found):
        raise ConfigError(f"{key}: {target} is not a class or a function")
    if homes and not f"{getattr(found, '__module__', '')}.".startswith(homes):
        raise foreign
    return found
