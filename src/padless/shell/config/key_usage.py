"""Finding the config keys that the user has set, and rejecting the keys that nothing would read.

In this file, `composed` is the config with its `${...}` interpolations still unresolved, and
`hydra_config` is its `hydra` node.
"""

import re
from collections.abc import Iterable
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from padless.errors import ConfigError
from padless.shell.config.compose import compose
from padless.shell.config.overrides import key_of, literal
from padless.shell.config.resolve import absolute
from padless.system.notices import log
from padless.system.validation import flatten

# The top-level keys that every run reads, whichever model it trains.
SHELL_KEYS = (
    *("model", "data", "monitor", "keep", "seed", "resume", "checkpoint_minutes"),
    *("trainer", "callbacks", "logger", "hydra"),
)
# Matches `${a.b}`, `${..a}`, `${oc.select:a,0}` and `${oc.dict.keys:a}`. The two groups are the
# leading dots of a relative key, and the key.
INTERPOLATION = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):)?\s*'?(\.*)([\w.-]+)\s*[\[,'}]")
EMPTY_OPTION = "blank"  # the name of a temporary option with no keys, for `user_set_keys`


def references(config: DictConfig, prefix: str = "") -> dict[str, list[str]]:
    """Map each dotted key to the keys that its value interpolates: `a: ${b}` -> `{"a": ["b"]}`."""
    references_by_key: dict[str, list[str]] = {}
    for key, value in _flatten_unresolved(config, prefix).items():
        references_by_key[key] = []
        for dots, name in INTERPOLATION.findall(str(value)):
            # Each leading dot goes up one level from `key`.
            parents = key.split(".")[: -len(dots)] if dots else []
            references_by_key[key].append(".".join([*parents, name]))
    return references_by_key


def referenced(config: DictConfig) -> list[str]:
    """Return every key that some value in the config interpolates."""
    return [name for names in references(config).values() for name in names]


def _flatten_unresolved(config: DictConfig, prefix: str = "") -> dict[str, Any]:
    container: Any = OmegaConf.to_container(config, resolve=False)
    return flatten(container, prefix)


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Return True if the dotted key equals one of `others`, or is an ancestor or a descendant."""
    return any(
        f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.") for other in others
    )


def with_dependents(composed: DictConfig, overrides: list[str]) -> list[str]:
    """Return the overridden keys, and every key that interpolates them, directly or indirectly."""
    keys = [key_of(override).replace("/", ".") for override in overrides]
    references_by_key = references(composed)
    for key in keys:  # The loop also visits the keys that it appends.
        for dependent, sources in references_by_key.items():
            if dependent not in keys and overlaps(key, sources):
                keys.append(dependent)
    return keys


def used_keys(
    composed: DictConfig, hydra_config: DictConfig, task_keys: Iterable[str]
) -> list[str]:
    """Return `SHELL_KEYS`, `task_keys`, and every key that they interpolate, even indirectly."""
    used = [*SHELL_KEYS, *task_keys]
    references_by_key = references(composed) | references(hydra_config, "hydra.")
    for key in used:  # The loop also visits the keys that it appends.
        interpolated: set[str] = set()
        for dependent, sources in references_by_key.items():
            if overlaps(dependent, [key]):
                interpolated.update(sources)
        used += [name for name in interpolated if name not in used]
    return used


def refuse_unused(composed: DictConfig, overrides: list[str], used: list[str]) -> None:
    """Raise a `ConfigError` if an override sets a key that isn't among the `used` keys."""
    for override in overrides:
        key = key_of(override).replace("/", ".")
        # Skip a config group such as `experiment`, which adds no key of its own name.
        if key.partition(".")[0] in list(composed) and not overlaps(key, used):
            raise _unused_key_error(key, composed)


def default_config(hydra_config: DictConfig) -> dict[str, Any]:
    """Return the unresolved value of each dotted key when nothing is overridden."""
    # With `--config-name`, the user's own file replaces train.yaml, so there are no defaults.
    if hydra_config.job.config_name != "train":
        return {}
    config, _ = _compose_again(hydra_config, [])
    return _flatten_unresolved(config)


def refuse_unused_in_files(composed: DictConfig, defaults: dict[str, Any], used: list[str]) -> None:
    """Raise a `ConfigError` if a config file, such as an experiment's, changes an unused key.

    An unused top-level key that `defaults` doesn't have gets only a warning.
    """
    values = _flatten_unresolved(composed)
    changed = [
        key for key in values if not overlaps(key, used) and values[key] != defaults.get(key)
    ]
    for key in changed:
        if overlaps(key.partition(".")[0], defaults):
            raise _unused_key_error(key, composed)
    if changed:  # For example, lightning-hydra-template's configs have `tags` and `task_name`.
        log.warning("nothing reads %s: unused config keys are ignored", ", ".join(changed))


def _unused_key_error(key: str, composed: DictConfig) -> ConfigError:
    advice = f"To pass it to a class of your own, add to that class's YAML file: NAME: ${{{key}}}"
    if similar := [name for name in references(composed) if name.endswith(f".{key}")]:
        advice = f"Did you mean {similar[0]}?"
    return ConfigError(
        f"{key} would have no effect, because the chosen model and data don't use it. {advice}"
    )


def user_set_keys(hydra_config: DictConfig, group: str) -> list[str]:
    """Return the keys of a config group, such as `model`, that the user has set.

    These are the keys on the command line, and the keys from other files, such as an experiment's.
    If the user has chosen another option than the group's default, return the group's own name.
    """
    overrides: Any = OmegaConf.to_container(hydra_config.overrides.task, resolve=False)
    group_overrides = [item for item in overrides if re.match(rf"{group}\b", key_of(item))]
    other_overrides = [item for item in overrides if item not in group_overrides]
    choices = hydra_config.runtime.choices
    if group not in choices:
        return [group]
    _, default_hydra_config = _compose_again(hydra_config, [])
    if choices[group] != default_hydra_config.runtime.choices[group]:
        return [group]

    # Compose again with an empty option for the group. Any key that remains is from another file.
    subgroups = [name for name in choices if name.startswith(f"{group}/")]  # such as model/head
    empty_option = {"defaults": [{name.partition("/")[2]: None} for name in subgroups]}
    store = ConfigStore.instance()
    store.store(EMPTY_OPTION, empty_option, group)
    try:
        remaining, remaining_hydra_config = _compose_again(
            hydra_config, [*other_overrides, f"{group}={EMPTY_OPTION}"]
        )
    finally:
        del store.repo[group][f"{EMPTY_OPTION}.yaml"]
    unresolved: Any = OmegaConf.to_container(remaining, resolve=False)
    remaining_choices = remaining_hydra_config.runtime.choices
    subgroups_from_files = [name for name in subgroups if remaining_choices[name] is not None]
    keys_from_files = flatten(unresolved.get(group) or {}, f"{group}.")
    return [*subgroups_from_files, *keys_from_files, *map(key_of, group_overrides)]


def _compose_again(hydra_config: DictConfig, overrides: list[str]) -> tuple[DictConfig, DictConfig]:
    """Compose the same config with other overrides, from the same folders (`--config-dir` too)."""
    all_sources = hydra_config.runtime.config_sources
    sources = [source for source in all_sources if source.provider not in ("hydra", "schema")]
    (main_folder,) = [source.path for source in sources if source.provider == "main"]
    urls = [
        literal(f"{source.schema}://{source.path}")
        for source in sources
        if source.provider != "main"
    ]
    search_path = f"hydra.searchpath=[{','.join(urls)}]"
    return compose([*overrides, search_path], main_folder, hydra_config.job.config_name)


def config_folders(hydra_config: DictConfig) -> list[str]:
    """Return the absolute paths of the folders given by `--config-dir` and `hydra.searchpath`."""
    return [
        absolute(source.path)
        for source in hydra_config.runtime.config_sources
        if source.provider not in ("hydra", "main") and source.schema == "file"
    ]
