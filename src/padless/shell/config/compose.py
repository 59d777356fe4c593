"""Composing a config with Hydra, and rewording Hydra's errors as short `ConfigError`s."""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from padless.errors import ConfigError
from padless.shell.config import CONF
from padless.system.validation import flatten

# `${working_folder:}` replaces `${hydra:runtime.cwd}`, which works only under `hydra.main`.
OmegaConf.register_new_resolver("working_folder", os.getcwd, replace=True)

# Config keys that Lightning users expect but padless doesn't have, with what to use instead.
UNSUPPORTED_KEYS = {
    "ckpt_path": "To continue a run, use resume=RUN. To start from a checkpoint's weights, "
    "use init_from=FILE."
}


def compose(
    overrides: list[str], folder: str = str(CONF), name: str = "train"
) -> tuple[DictConfig, DictConfig]:
    """Compose a config without a command line, and return it and its `hydra` node separately."""
    # The calling program may use Hydra too, so restore Hydra's global state afterwards.
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with readable_hydra_errors(), hydra.initialize_config_dir(folder, version_base="1.3"):
            composed = hydra.compose(name, overrides, return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = callers_hydra
    keys = [str(key) for key in composed if key != "hydra"]
    return OmegaConf.masked_copy(composed, keys), composed.hydra


@contextmanager
def readable_hydra_errors() -> Iterator[None]:
    """Re-raise Hydra's and OmegaConf's errors as `ConfigError`s that say what to change."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/sweeper" or group == "hydra/launcher":
            extra = option.partition("_")[0]  # `submitit_slurm` is in the extra `submitit`.
            raise ConfigError(f'{group}={option} needs: pip install ".[{extra}]"') from error
        message = f"there is no {group}={option}. Choose from: {', '.join(error.options or [])}."
        if group == "strategy":  # This is the padding strategy, but Lightning users try `ddp`.
            message += " For several devices (DDP), set trainer.devices=2."
        raise ConfigError(message) from error
    except OverrideParseException as error:
        raise ConfigError(f"can't understand {error.override}: expected key=value") from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.search("Could not override '([^']+)'", str(error)):
            raise unknown_key(unknown[1], _known_keys()) from error
        lines = [line for line in str(error).splitlines() if line and not line.startswith("See ")]
        raise ConfigError(" ".join(lines) or str(error.__cause__)) from error


def unknown_key(key: str, known: list[str]) -> ConfigError:
    """Return the error for an unknown config key, suggesting the most similar `known` key."""
    last_part = key.rpartition(".")[2]
    if advice := UNSUPPORTED_KEYS.get(last_part):
        return ConfigError(f"there is no {key}. {advice}")
    if "@experiment" in key:
        return ConfigError("an experiment's file must start with the line: # @package _global_")
    same_ending = [name for name in known if name.endswith(f".{last_part}")]
    similar = [name for name in same_ending + difflib.get_close_matches(key, known) if name != key]
    if key in known:  # The key belongs to another option of its config group.
        return ConfigError(f"{key} doesn't apply to the {key.partition('.')[0]} that is chosen")
    hint = f" Did you mean {similar[0]}?" if similar else ""
    return ConfigError(f"unknown key {key}.{hint}")


def _known_keys() -> list[str]:
    """Return the name of every config group in conf/, and every dotted key in its YAML files."""
    keys = set()
    for path in CONF.rglob("*.yaml"):
        group = path.parent.relative_to(CONF).parts
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        is_global = path.read_text("utf-8").startswith("# @package _global_")
        prefix = "" if is_global else "".join(f"{part}." for part in group)
        keys.add("/".join(group))
        keys.update(flatten(content, prefix))
    # Leave out a search's ranges, or `lr` would suggest `hydra.sweeper.params.optimizer.lr`.
    return sorted(key for key in keys if not key.startswith("hydra.sweeper.params."))
