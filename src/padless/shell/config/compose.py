"""Hydra's composing of a config, with its complaints put in our own terms."""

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

# Hydra's own `${hydra:runtime.cwd}` works only under its command line.
OmegaConf.register_new_resolver("working_folder", os.getcwd, replace=True)

ELSEWHERE = {  # keys that Lightning users type, and what does their job here
    "ckpt_path": "To continue a run, use resume=RUN. To start from a checkpoint's weights, "
    "use init_from=FILE."
}


def compose(
    overrides: list[str], folder: str = str(CONF), name: str = "train"
) -> tuple[DictConfig, DictConfig]:
    """The config and Hydra's own settings, with no command line. The caller may use Hydra too."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with readable_hydra_errors(), hydra.initialize_config_dir(folder, version_base="1.3"):
            composed = hydra.compose(name, overrides, return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = theirs
    keys = [str(key) for key in composed if key != "hydra"]
    return OmegaConf.masked_copy(composed, keys), composed.hydra


@contextmanager
def readable_hydra_errors() -> Iterator[None]:
    """Say what was wrong with a command line in our own terms."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = (error.missing_cfg_file or "").rpartition("/")
        if group == "hydra/sweeper" or group == "hydra/launcher":
            extra = option.partition("_")[0]
            raise ConfigError(f'{group}={option} needs: pip install ".[{extra}]"') from error
        message = f"there is no {group}={option}. Choose from: {', '.join(error.options or [])}."
        if group == "strategy":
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
    if advice := ELSEWHERE.get(key.rpartition(".")[2]):
        return ConfigError(f"there is no {key}. {advice}")
    if "@experiment" in key:
        return ConfigError("an experiment's file must start with the line: # @package _global_")
    same_end = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
    close = [name for name in same_end + difflib.get_close_matches(key, known) if name != key]
    if key in known:
        return ConfigError(f"{key} doesn't apply to the {key.partition('.')[0]} that is chosen")
    return ConfigError(f"unknown key {key}." + (f" Did you mean {close[0]}?" if close else ""))


def _known_keys() -> list[str]:
    keys = set()
    for path in CONF.rglob("*.yaml"):
        group = path.parent.relative_to(CONF).parts
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        is_global = path.read_text().startswith("# @package _global_")
        keys |= {"/".join(group), *flatten(content, "" if is_global else ".".join([*group, ""]))}
    return sorted(keys)
