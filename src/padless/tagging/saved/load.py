"""Opening a model, wherever it is kept."""

from pathlib import Path

import torch

from padless.errors import ConfigError, ModelError
from padless.model.network import Network
from padless.tagging.saved.checkpoint import network_weights, read_checkpoint, spec_from_checkpoint
from padless.tagging.saved.folder import (
    DESCRIPTION,
    ModelSpec,
    as_model_error,
    load_weights,
    model_folder,
)
from padless.tagging.settings import check_tagger_settings


def load_model(path: str | Path, trust_code: bool = False) -> tuple[ModelSpec, Network]:
    """Open a run folder, its `model/`, or a checkpoint."""
    path = Path(path).expanduser()
    if path.is_file():
        checkpoint = read_checkpoint(path)
        blueprint = spec_from_checkpoint(checkpoint, path)
        network = _built(blueprint, trust_code, path)
        with as_model_error(path):
            network.load_state_dict(network_weights(checkpoint["state_dict"]))
    else:
        folder = model_folder(path)
        blueprint = ModelSpec.load(folder)
        network = _built(blueprint, trust_code, folder / DESCRIPTION)
        load_weights(folder, network)
    return blueprint, network.eval()


def load_spec(path: str | Path) -> ModelSpec:
    path = Path(path).expanduser()
    if path.is_file():
        return spec_from_checkpoint(read_checkpoint(path), path)
    return ModelSpec.load(model_folder(path))


def _built(blueprint: ModelSpec, trust_code: bool, path: Path) -> Network:
    try:
        # Building draws random weights, which shouldn't disturb the caller's seed.
        with torch.random.fork_rng(devices=[]):
            try:
                return blueprint.build(trust_code, check=False)  # Checking needs a slow import.
            except Exception:
                check_tagger_settings(model=blueprint.config)
                return blueprint.build(trust_code)  # This names a damaged setting, if there is one.
    except ConfigError as error:
        raise ModelError(f"{path}: {error}") from error
