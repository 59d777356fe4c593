"""Opening a model, wherever it is kept."""

from pathlib import Path

import torch

from padless.errors import ConfigError, ModelError
from padless.model.network import Network
from padless.tagging.saved.checkpoint import blueprint_of, network_weights, read_checkpoint
from padless.tagging.saved.folder import (
    DESCRIPTION,
    Blueprint,
    blaming_file,
    load_weights,
    model_folder,
)


def load_model(path: str | Path, trust_code: bool = False) -> tuple[Blueprint, Network]:
    """Open a run folder, its `model/`, or a checkpoint."""
    path = Path(path).expanduser()
    if path.is_file():
        checkpoint = read_checkpoint(path)
        blueprint = blueprint_of(checkpoint, path)
        network = _built(blueprint, trust_code, path)
        with blaming_file(path):
            network.load_state_dict(network_weights(checkpoint["state_dict"]))
    else:
        folder = model_folder(path)
        blueprint = Blueprint.load(folder)
        network = _built(blueprint, trust_code, folder / DESCRIPTION)
        load_weights(folder, network)
    return blueprint, network.eval()


def load_blueprint(path: str | Path) -> Blueprint:
    path = Path(path).expanduser()
    if path.is_file():
        return blueprint_of(read_checkpoint(path), path)
    return Blueprint.load(model_folder(path))


def _built(blueprint: Blueprint, trust_code: bool, path: Path) -> Network:
    try:
        try:
            # Building draws random weights, which shouldn't disturb the caller's seed.
            with torch.random.fork_rng(devices=[]):
                return blueprint.build(trust_code)
        except Exception:
            from padless.system.settings import check_settings  # slow to import

            check_settings({"model": blueprint.config})
            raise  # the settings are sound, so this is a bug in a part
    except ConfigError as error:
        raise ModelError(f"{path}: {error}") from error
