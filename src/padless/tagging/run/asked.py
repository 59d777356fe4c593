"""Which `model` keys the user has set, as opposed to those that are left at their defaults."""

from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from padless.shell.config.compose import compose
from padless.shell.config.overrides import key_of, literal
from padless.system.settings import flatten

BLANK = "blank"


def asked_model_keys(settings: DictConfig) -> list[str]:
    """On the command line or in files, such as an experiment's. `settings` are Hydra's own.

    The files' keys are those that remain when the config is composed around a blank model.
    """
    overrides: Any = OmegaConf.to_container(settings.overrides.task, resolve=False)
    typed = [override for override in overrides if key_of(override).startswith("model")]
    others = [override for override in overrides if override not in typed]
    chosen = settings.runtime.choices
    if (
        "model" not in chosen
        or chosen.model != _composed_like(settings, [])[1].runtime.choices.model
    ):
        return ["model"]  # all of it is the user's own

    parts = [group for group in chosen if group.startswith("model/")]
    store = ConfigStore.instance()
    store.store(BLANK, {"defaults": [{p.removeprefix("model/"): None} for p in parts]}, "model")
    try:
        rest, rest_settings = _composed_like(settings, [*others, f"model={BLANK}"])
    finally:
        del store.repo["model"][f"{BLANK}.yaml"]
    model: Any = OmegaConf.to_container(rest, resolve=False)
    groups = [part for part in parts if rest_settings.runtime.choices[part] is not None]
    return [*groups, *flatten(model.get("model") or {}, "model."), *map(key_of, typed)]


def _composed_like(settings: DictConfig, overrides: list[str]) -> tuple[DictConfig, DictConfig]:
    """From the same folders, such as that of `--config-dir`."""
    sources = [s for s in settings.runtime.config_sources if s.provider not in ("hydra", "schema")]
    (main,) = [source.path for source in sources if source.provider == "main"]
    added = [literal(f"{s.schema}://{s.path}") for s in sources if s.provider != "main"]
    searched = f"hydra.searchpath=[{','.join(added)}]"
    return compose([*overrides, searched], main, settings.job.config_name)
