"""Which keys of a config the user has set, and which of those the run would never read."""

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

SHELL_KEYS = (
    *("model", "data", "monitor", "keep", "seed", "resume", "checkpoint_minutes"),
    *("trainer", "callbacks", "logger", "hydra"),
)
REFERENCE = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):)?\s*'?(\.*)([\w.-]+)\s*[\[,'}]")
BLANK = "blank"


def references(config: DictConfig, prefix: str = "") -> dict[str, list[str]]:
    """For each key, the keys that its value takes by interpolation."""
    return {
        key: [
            ".".join([*key.split(".")[: -len(dots)], name]) if dots else name
            for dots, name in REFERENCE.findall(str(value))
        ]
        for key, value in _unresolved(config, prefix).items()
    }


def referenced(config: DictConfig) -> list[str]:
    return [name for names in references(config).values() for name in names]


def _unresolved(config: DictConfig, prefix: str = "") -> dict[str, Any]:
    container: Any = OmegaConf.to_container(config, resolve=False)
    return flatten(container, prefix)


def overlaps(key: str, others: Iterable[str]) -> bool:
    """True if the key is one of the others, is inside one, or contains one."""
    return any(f"{key}.".startswith(f"{o}.") or f"{o}.".startswith(f"{key}.") for o in others)


def with_dependents(composed: DictConfig, overrides: list[str]) -> list[str]:
    """The keys of the overrides, and all the keys that follow those by interpolation."""
    keys, found = [key_of(o).replace("/", ".") for o in overrides], references(composed)
    for key in keys:  # The list grows as we go.
        keys += [k for k in found if k not in keys and overlaps(key, found[k])]
    return keys


def used_keys(composed: DictConfig, settings: DictConfig, read: Iterable[str]) -> list[str]:
    """The keys that the shell and the task read, and all that those take by interpolation."""
    used, found = [*SHELL_KEYS, *read], references(composed) | references(settings, "hydra.")
    for key in used:  # The list grows as we go.
        named = {name for k in found if overlaps(k, [key]) for name in found[k]}
        used += [name for name in named if name not in used]
    return used


def refuse_unused(composed: DictConfig, overrides: list[str], used: list[str]) -> None:
    for key in (key_of(override).replace("/", ".") for override in overrides):
        # A group such as `experiment` has no key of its own name.
        if key.partition(".")[0] in list(composed) and not overlaps(key, used):
            raise _unused(key, composed)


def default_config(settings: DictConfig) -> dict[str, Any]:
    """The unresolved value of each dotted key, when nothing is overridden."""
    if settings.job.config_name != "train":  # A whole config of the user's has no defaults.
        return {}
    return _unresolved(_composed_like(settings, [])[0])


def refuse_unused_in_files(composed: DictConfig, usual: dict[str, Any], used: list[str]) -> None:
    """An experiment's file mustn't change a default that the task ignores either."""
    now = _unresolved(composed)
    changed = [key for key in now if not overlaps(key, used) and now[key] != usual.get(key)]
    for key in changed:
        if overlaps(key.partition(".")[0], usual):
            raise _unused(key, composed)
    if changed:  # such as the `tags` and `task_name` of lightning-hydra-template
        log.warning("nothing reads %s", ", ".join(changed))


def _unused(key: str, composed: DictConfig) -> ConfigError:
    advice = f"To pass it to a class of your own, add to that class's YAML file: NAME: ${{{key}}}"
    if meant := [name for name in references(composed) if name.endswith(f".{key}")]:
        advice = f"Did you mean {meant[0]}?"
    return ConfigError(
        f"{key} would have no effect, because the chosen model and data don't use it. {advice}"
    )


def asked_keys(settings: DictConfig, group: str) -> list[str]:
    """The group's keys that are set on the command line or in files, such as an experiment's.

    The files' keys are those that remain when the config is composed around a blank option.
    """
    overrides: Any = OmegaConf.to_container(settings.overrides.task, resolve=False)
    typed = [override for override in overrides if re.match(rf"{group}\b", key_of(override))]
    others = [override for override in overrides if override not in typed]
    chosen = settings.runtime.choices
    if (
        group not in chosen
        or chosen[group] != _composed_like(settings, [])[1].runtime.choices[group]
    ):
        return [group]  # All of it is the user's own.

    parts = [name for name in chosen if name.startswith(f"{group}/")]
    store = ConfigStore.instance()
    store.store(BLANK, {"defaults": [{p.partition("/")[2]: None} for p in parts]}, group)
    try:
        rest, rest_settings = _composed_like(settings, [*others, f"{group}={BLANK}"])
    finally:
        del store.repo[group][f"{BLANK}.yaml"]
    unresolved: Any = OmegaConf.to_container(rest, resolve=False)
    groups = [part for part in parts if rest_settings.runtime.choices[part] is not None]
    return [*groups, *flatten(unresolved.get(group) or {}, f"{group}."), *map(key_of, typed)]


def _composed_like(settings: DictConfig, overrides: list[str]) -> tuple[DictConfig, DictConfig]:
    """From the same folders, such as that of `--config-dir`."""
    sources = [s for s in settings.runtime.config_sources if s.provider not in ("hydra", "schema")]
    (main,) = [source.path for source in sources if source.provider == "main"]
    added = [literal(f"{s.schema}://{s.path}") for s in sources if s.provider != "main"]
    searched = f"hydra.searchpath=[{','.join(added)}]"
    return compose([*overrides, searched], main, settings.job.config_name)


def config_folders(settings: DictConfig) -> list[str]:
    """The folders of `--config-dir` and `hydra.searchpath`."""
    added = (s for s in settings.runtime.config_sources if s.provider not in ("hydra", "main"))
    return [absolute(source.path) for source in added if source.schema == "file"]
