"""Building objects from config nodes that have a `_target_`, like `hydra.utils.instantiate`.

Hydra's function isn't used, for two reasons. It wraps every exception, so a bug looks like a
config mistake. And it imports any name, which is unsafe for a model saved by someone else.
"""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from padless.errors import ConfigError
from padless.system.error_context import as_config_error
from padless.system.validation import check_arguments

Node = Mapping[str, Any]  # a part of the config, such as {"_target_": "torch.nn.Dropout", "p": 0.1}
PACKAGE = __name__.partition(".")[0]
# Hydra's keys that say how to build a node. They aren't passed on as keyword arguments.
SPECIAL_KEYS = ("_target_", "_partial_", "_args_", "_recursive_", "_convert_")


def build(
    key: str,
    node: Node,
    extra_arguments: Node | None = None,
    offered: Node | None = None,
    *,
    check: bool = True,
    as_hydra: bool = False,
) -> Any:
    """Call the node's `_target_` with its other keys, after building any nested `_target_`s.

    With `_partial_: true` in the node, return a `functools.partial` instead of making the call.

    Args:
        key: The node's dotted config key, for error messages.
        node: The `_target_` and its arguments.
        extra_arguments: Keyword arguments that are always passed, and override the node's.
        offered: Default keyword arguments, also for nested targets. Each is passed only if the
            target has a parameter of that name and the node gives no value for it.
        check: Whether to validate the arguments against the target's type annotations.
        as_hydra: Whether to pass lists and dicts as OmegaConf containers, as Hydra does.
    """
    target = resolve_target(key, node)
    arguments, options = arguments_of(key, node, offered, check=check, as_hydra=as_hydra)
    for name, value in (offered or {}).items():
        if options.get(name) is None and accepts_argument(target, name):
            options[name] = value
    if check:
        check_arguments(key, target, options)
    factory = partial(target, *arguments, **{**options, **(extra_arguments or {})})
    with as_config_error(key):
        if not node.get("_partial_"):
            return factory()
        # Reject an unknown argument now, rather than when the partial is called.
        inspect.signature(target).bind_partial(*arguments, **factory.keywords)
    return factory


def arguments_of(
    key: str, node: Node, offered: Node | None = None, check: bool = True, as_hydra: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """Return the node's positional and keyword arguments, with nested `_target_`s built."""
    as_hydra = as_hydra and node.get("_convert_", "none") == "none"

    def build_nested(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [build_nested(key, item) for item in value]
        if not isinstance(value, Mapping) or node.get("_recursive_") is False:
            return value
        if "_target_" in value:
            return build(key, value, None, offered, check=check, as_hydra=as_hydra)
        return {name: build_nested(f"{key}.{name}", item) for name, item in value.items()}

    def build_argument(key: str, value: Any) -> Any:
        result = build_nested(key, value)
        # A list or a dict that a `_target_` has returned isn't config, so it stays as it is.
        is_config = type(result) in (list, dict) and (result is value or "_target_" not in value)
        if as_hydra and is_config:
            # Imported here, because tagging with a saved model doesn't need OmegaConf.
            from omegaconf import OmegaConf

            return OmegaConf.create(result, flags={"allow_objects": True})
        return result

    names = [name for name in node if name not in SPECIAL_KEYS]
    options = {name: build_argument(f"{key}.{name}", node[name]) for name in names}
    return [build_argument(key, value) for value in node.get("_args_", [])], options


def nodes_in(value: Any) -> Iterator[Node]:
    """Yield every dict that has a `_target_`, at any depth of nested dicts and lists."""
    if isinstance(value, dict):
        if "_target_" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nodes_in(item)


def accepts_argument(target: Any, parameter: str) -> bool:
    """Return True if a function or a class has a parameter of this name.

    If a class takes `**kwargs`, the parameters of its base classes count too.
    """
    candidates = target.__mro__[:-1] if isinstance(target, type) else [target]  # without `object`
    for candidate in candidates:
        parameters = inspect.signature(candidate).parameters
        if parameter in parameters:
            return True
        if not any(other.kind is other.VAR_KEYWORD for other in parameters.values()):
            break
    return False


def resolve_target(key: str, node: Node, allowed_prefixes: tuple[str, ...] | None = None) -> Any:
    """Import and return the class or function that the node's `_target_` names.

    If `allowed_prefixes` are given, such as `("torch.optim.",)`, reject a target from any other
    module. This keeps a saved model from running arbitrary code.
    """
    target = node.get("_target_") if isinstance(node, Mapping) else None
    if not (isinstance(target, str) and all(map(str.isidentifier, target.split(".")))):
        raise ConfigError(f"{key} needs a _target_ that names a class, such as mine.MyClass")
    untrusted_error = ConfigError(
        f"{key}: {target} is not a built-in component, so loading it could run arbitrary code. "
        "If you trust whoever made the model, pass trust_code=true."
    )
    if allowed_prefixes and not target.startswith(
        allowed_prefixes
    ):  # Check before importing, as an import runs code.
        raise untrusted_error

    resolved = None
    parts = target.split(".")
    for depth, part in enumerate(parts, 1):
        # Each part is an attribute of the part before it, or else a module to import.
        name = ".".join(parts[:depth])
        try:
            resolved = getattr(resolved, part, None) or import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:  # The module exists, but one of its own imports has failed.
                raise
            if target.startswith("__main__."):
                hint = "Other processes can't see a script's or a notebook's classes: use a module."
            else:
                hint = "Check the spelling of _target_, and that Python can find its module."
            raise ConfigError(f"{key}: there is no {name} to import. {hint}") from error
    if not callable(resolved):
        raise ConfigError(f"{key}: {target} is not a class or a function")
    # An allowed module may have imported the target from a module that isn't allowed.
    if allowed_prefixes and not f"{getattr(resolved, '__module__', '')}.".startswith(
        allowed_prefixes
    ):
        raise untrusted_error
    return resolved
